//! Asks for the heap in huge pages. A compile lasts about a millisecond, and taking its memory from the kernel 4 KiB at
//! a time is a fifth of that.

/// Call this before there are other threads.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn prefer_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    /// Only addresses are reserved. Pages come as they are first touched.
    const RESERVED: usize = 256 << 20;
    /// glibc's default for the number of blocks that get a mapping of their own.
    const MOST_MAPPINGS: i32 = 65536;
    // SAFETY: These tune the allocator and give advice about its own mapping, and neither changes any contents. The
    // blocks are never used, and the one that stays only moves the next allocation onto a boundary.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * RESERVED as i32);
        let block = std::hint::black_box(libc::malloc(RESERVED + HUGE_PAGE));
        if !block.is_null() {
            let gap = block.align_offset(HUGE_PAGE);
            libc::madvise(block.add(gap), RESERVED, libc::MADV_HUGEPAGE);
            std::hint::black_box(libc::realloc(block, gap.max(1)));
        }
        libc::mallopt(libc::M_MMAP_MAX, MOST_MAPPINGS);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn prefer_huge_pages() {}
