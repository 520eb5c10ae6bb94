# Source this for a `cargo` that can build for x86_64-unknown-linux-musl.
#
# It uses the standard library that is installed, or that rustup can add. Otherwise one is built, once, and
# laid out as rustup's is, so that no build needs any flag and programs are static PIEs as users' are.
# That takes micromamba, and Debian's musl-dev and libunwind-14-dev.

musl=x86_64-unknown-linux-musl

build_musl_std() (
    set -euo pipefail
    local prefix=$1 version=1.95
    local project=$prefix/std-build lib=$prefix/lib/rustlib/$musl/lib
    [[ -d $prefix/conda-meta ]] ||
        micromamba create -q -y -p "$prefix" -c conda-forge "rust=$version" "rust-src=$version"

    # The unwinder is LLVM's, as in rustup's target. gcc's needs a function that only glibc has.
    mkdir -p "$lib/self-contained" "$project/src"
    cp /usr/lib/x86_64-linux-musl/{*.o,libc.a} /usr/lib/llvm-14/lib/libunwind.a "$lib/self-contained"
    for object in crtbegin.o crtbeginS.o crtend.o crtendS.o; do
        cp "$(gcc -print-file-name=$object)" "$lib/self-contained"
    done

    cd "$project"
    # Debian built it with _FORTIFY_SOURCE, so it prints its fatal errors through one function of glibc's.
    gcc -c -fPIC -x c -o fortify.o - <<'C'
typedef __builtin_va_list va_list;
int vfprintf(void *, const char *, va_list);
int __fprintf_chk(void *file, int level, const char *format, ...) {
    va_list arguments;
    __builtin_va_start(arguments, format);
    return vfprintf(file, format, arguments);
}
C
    ar rs "$lib/self-contained/libunwind.a" fortify.o
    printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >Cargo.toml
    : >src/lib.rs
    # The bitcode is for the benchmark's link-time optimisation.
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes RUSTC=$prefix/bin/rustc "$prefix/bin/cargo" build -q \
        --release --target $musl --target-dir target -Zbuild-std=std,panic_abort,panic_unwind,test
    rm target/$musl/release/deps/libempty-*
    cp target/$musl/release/deps/*.{rlib,rmeta} "$lib"
    touch "$prefix/complete"
)

if [[ ! -d $(rustc --print target-libdir --target $musl) ]] && ! rustup target add $musl; then
    musl_rust=$(git rev-parse --show-toplevel)/target/musl-rust
    [[ -e $musl_rust/complete ]] || build_musl_std "$musl_rust"
    # Only these two, since the folder also has conda's own C tools.
    mkdir -p "$musl_rust/path"
    ln -sf ../bin/cargo ../bin/rustc "$musl_rust/path"
    export PATH=$musl_rust/path:$PATH
fi
