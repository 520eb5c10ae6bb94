//! The processor, as perf and gdb want it named.

/// The ELF header's `e_machine` for this program, or zero, which stands for none.
pub(super) fn elf_machine() -> u16 {
    match std::env::consts::ARCH {
        "x86_64" => 62,
        "aarch64" => 183,
        "loongarch64" => 258,
        "powerpc64" => 21,
        "riscv64" => 243,
        "s390x" => 22,
        _ => 0,
    }
}
