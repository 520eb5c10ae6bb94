# Source this for the list `releases`, and for the functions that reach a release's own source.

top=$(git rev-parse --show-toplevel)
mapfile -t releases < <(cd "$top/.ci/releases" && printf '%s\n' [0-9]*)

commit_of() {
    cat "$top/.ci/releases/$1/commit"
}

# unpack VERSION: puts that release's source into target/releases/VERSION.
unpack() {
    local commit folder=$top/target/releases/$1
    commit=$(commit_of "$1")
    if ! git cat-file -e "$commit"; then
        echo "This clone lacks the commit of release $1. Run: git fetch --unshallow" >&2
        return 1
    fi
    mkdir -p "$folder"
    git -C "$top" archive "$commit" | tar -xC "$folder"
}

# build_with_release VERSION: builds that release's command, and its user's program against that release.
# Both go into the folder $bin, the program without the paths of its sources.
build_with_release() {
    local source=$top/target/releases/$1
    unpack "$1"
    rm -rf "$source/.ci/releases"
    mkdir -p "$source/.ci/releases"
    cp -r "$top"/.ci/releases/{Cargo.toml,"$1"} "$source/Cargo.lock" "$source/.ci/releases"
    cargo build --manifest-path "$source/.ci/releases/Cargo.toml" --target-dir "$top/target" \
        --package "user-${1//./-}" --package nmt --bins
    bin=$(mktemp -d)
    trap 'rm -r "$bin"' EXIT
    cp "$top/target/debug/nmt" "$bin"
    strip --strip-debug -o "$bin/user" "$top/target/debug/user-${1//./-}"
}
