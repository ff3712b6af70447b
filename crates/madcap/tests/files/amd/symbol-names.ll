; target: amdgcn-amd-amdhsa gfx600
; Neither name may be read as a register or a local label, and 1.0 as a half is no inline constant here.
@v0 = internal addrspace(1) global half 1.0
define internal half @0() {
  %old = load half, ptr addrspace(1) @v0
  %new = fadd half %old, 1.0
  ret half %new
}
