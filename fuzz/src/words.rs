//! Mutates text by words and lines. Nearly every change of a byte is a syntax error, and these more often get further.

const NUMBERS: &str = "0 1 2 3 4 5 7 8 31 32 33 63 64 65 127 128 255 256 65535 65536 2147483647 2147483648 4294967295 \
    4294967296 9223372036854775807 -1 -2147483648 -9223372036854775808";
const TYPES: &str = "i1,i3,i8,i16,i24,i32,i33,i64,i128,i129,half,bfloat,float,double,fp128,ptr,ptr addrspace(3),\
    ptr addrspace(5),ptr addrspace(7),<1 x i8>,<3 x i1>,<5 x i16>,<3 x half>,<33 x float>,<2 x ptr>,[0 x i8],{},{i1},void";

/// Has the signature that libFuzzer asks for: the first `size` bytes of `buffer` change, and the new size is returned.
pub fn mutate(buffer: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let mutated = (size > 0 && rng.u8(..3) > 0).then(|| mutated(&buffer[..size], &mut rng));
    match mutated.filter(|text| text.len() <= most) {
        Some(text) => {
            buffer[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(buffer, size, most),
    }
}

fn mutated(text: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    if rng.u8(..4) == 0 {
        let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
        let (from, to) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        match rng.u8(..3) {
            0 => lines.swap(from, to),
            1 => lines.insert(to, lines[from]),
            _ => _ = lines.remove(from),
        }
        return lines.concat();
    }
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_%@".contains(byte);
    let words: Vec<_> = text.chunk_by(|a, b| in_word(a) && in_word(b)).collect();
    let pick = |rng: &mut fastrand::Rng, suits: &dyn Fn(&[u8]) -> bool| {
        let suited: Vec<_> = (0..words.len()).filter(|&index| suits(words[index])).collect();
        rng.choice(suited).unwrap_or(0)
    };
    let place = pick(rng, &|word| in_word(&word[0]));
    let (old, types) = (words[place], TYPES.split(',').map(str::as_bytes).collect::<Vec<_>>());
    let new = match () {
        () if old[0].is_ascii_digit() => rng.choice(NUMBERS.split(' ').collect::<Vec<_>>()).unwrap().as_bytes(),
        () if types.contains(&old) => rng.choice(types).unwrap(),
        () if old[0] == b'%' && rng.u8(..4) == 0 => {
            rng.choice(["0", "-1", "undef", "zeroinitializer"]).unwrap().as_bytes()
        }
        () => {
            words[pick(rng, &|word| word[0] == old[0] || word[0].is_ascii_alphabetic() && old[0].is_ascii_alphabetic())]
        }
    };
    let everywhere = old[0] != b'%' && rng.bool();
    let changed = |(index, &word)| if index == place || everywhere && word == old { new } else { word };
    words.iter().enumerate().flat_map(changed).copied().collect()
}
