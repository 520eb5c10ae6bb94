# git imports a history, repacks it on two threads, and checks, blames and shows it.
source "$(dirname "$0")/common.sh"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init -q -b main .
awk 'BEGIN {
    for (commit = 1; commit <= 1500; commit++) {
        printf "commit refs/heads/main\ncommitter test <test@example.com> %d +0000\ndata <<END\nchange %d\nEND\n", commit, commit
        printf "M 644 inline folder%d/file%d\ndata <<END\n", commit % 5, commit % 20
        for (line = 0; line < 400; line++) print "line", line, "is at version", int((commit + line * 7) / 300)
        print "END"
    }
}' | git fast-import --quiet
git -c pack.threads=2 repack -adfq
git fsck --strict --no-progress
git rev-parse main
git log --patch --stat main | sha256sum
git blame main -- folder0/file0 | sha256sum
