//! The command's outputs in the programs that they are made for.

use std::path::Path;
use std::process::Command;

use crate::support::*;

#[path = "../../examples/shop.rs"]
mod shop;

const ODD_NAME: &str = "<img src=x onerror=document.body.remove()>";

#[inline(never)]
fn fill_the_cache() -> Vec<u8> {
    hold("db/cache", 48 * MIB)
}

fn workload() {
    std::mem::forget((fill_the_cache(), hold(ODD_NAME, 8 * MIB)));
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// Records `program` with a profile, and exports that to `output`.
fn export(mut program: Command, subcommand: &str, output: &Path) {
    let folder = output.parent().unwrap();
    assert_eq!(succeeds(program.env("NMT_RECORD", folder).env("NMT_PROFILE", "on")), "");
    text(subcommand, folder, &["-o", output.to_str().unwrap()]);
}

#[test]
fn the_page_has_the_profiles_functions() {
    let program = program(workload);
    let folder = tempfile::tempdir().unwrap();
    export(program(), "html", &folder.path().join("page.html"));
    assert!(
        std::fs::read_to_string(folder.path().join("page.html"))
            .unwrap()
            .contains("fill_the_cache")
    );
}

#[test]
#[ignore = "needs Go"]
fn pprof_opens_the_profile() {
    let program = program(workload);
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("heap.pb.gz");
    export(program(), "pprof", &profile);
    let top = stdout(
        Command::new("go").args(["tool", "pprof", "-top", "-cum", "-symbolize=none"]).arg(profile),
    );
    assert!(
        top.lines().any(|line| line.contains("fill_the_cache") && line.contains("48MB")),
        "{top}"
    );
}

/// The page's body as Chromium has it after `script`, which acts as the user.
fn drawn(page: &Path, script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let press =
        "const press = (text) => [...document.querySelectorAll('button, label, #flame div')]
        .find((it) => it.textContent.trim().includes(text)).click();";
    let text = std::fs::read_to_string(page).unwrap();
    let page = folder.path().join("used.html");
    std::fs::write(&page, format!("{text}<script>{press}{script}</script>")).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--dump-dom",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path().join("browser").display()));
    let dom = stdout(chromium.arg(format!("file://{}", page.display())));
    dom[dom.find("<body").unwrap()..dom.find("<script").unwrap()].into()
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_draws_the_page_with_names_as_text() {
    let program = program(workload);
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    export(program(), "html", &page);
    let drawn = drawn(&page, "");
    for expected in
        ["db ›</button>", "48.0 MiB", "thread stacks", "fill_the_cache</div>", "tag &lt;img src=x"]
    {
        assert!(drawn.contains(expected), "{expected} is not in {drawn}");
    }
    assert!(!drawn.contains("<img"));
}

/// The row of the flame graph in which a frame with `name` in its label is.
fn row_of(drawn: &str, name: &str) -> Option<u32> {
    let (_, flame) = drawn.split_once(r#"id="flame""#).unwrap();
    let frame = flame.split("</section>").next()?.split("<div").find(|it| it.contains(name))?;
    Some(frame.split_once("top: ")?.1.split_once("px")?.0.parse::<u32>().ok()? / 20)
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_of_a_tokio_service_leads_with_its_own_code() {
    let program = program(|| {
        std::thread::spawn(|| shop::main().unwrap());
        stand_by();
    });
    let folder = tempfile::tempdir().unwrap();
    let child =
        Standing::start(program().env("NMT_PROFILE", "16K").env("NMT_RECORD", folder.path()));
    let (pid, page) = (child.0.id().to_string(), folder.path().join("page.html"));
    eventually(|| text("summary", &pid, &[]).contains("remember_visit").then_some(()));
    text("html", &pid, &["-o", page.to_str().unwrap()]);

    let first = drawn(&page, "");
    // Whatever its verdict on leaks, it says for how long it has watched.
    let order = [
        " of sampling",
        "Top call sites",
        "remember_visit</button>",
        "Flame graph",
        "Memory by tag",
    ];
    assert!(order.map(|text| first.rfind(text).expect(text)).is_sorted(), "{first}");
    assert!(row_of(&first, "remember_visit").is_some_and(|row| row < 15), "{first}");
    assert!(row_of(&first, " frames in ").is_some(), "{first}");

    let unfolded = drawn(&page, "press('fold runs')");
    assert!(row_of(&unfolded, "remember_visit") > Some(30), "{unfolded}");
    let inverted = drawn(&page, "press('inverted')");
    let rows = ["remember_visit", "load_catalogue"].map(|name| row_of(&inverted, name));
    assert_eq!(rows, [Some(1); 2], "{inverted}");
    let callers = drawn(&page, "press('remember_visit')");
    assert_eq!(
        (row_of(&callers, "shop::visit"), row_of(&callers, "load_catalogue")),
        (Some(2), None)
    );
}

/// A tmux server of the test's own.
struct Tmux(tempfile::TempDir);

impl Tmux {
    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        command
    }

    /// Runs `nmt top` on a screen of 110 by 24.
    fn top(&self, child: &Standing) {
        let script = r#""$0" top "$1"; echo "left with $?"; read line"#;
        let session = ["new-session", "-d", "-x", "110", "-y", "24", "sh", "-c", script];
        let arguments = [env!("CARGO_BIN_EXE_nmt"), &child.0.id().to_string()];
        stdout(self.command().args(session).args(arguments));
    }

    fn press(&self, keys: &[&str]) {
        stdout(self.command().arg("send-keys").args(keys));
    }

    /// Waits until the screen has each of `texts`, in that order, and none of `gone`.
    #[track_caller]
    fn shows(&self, texts: &[&str], gone: &[&str]) {
        eventually(|| {
            let screen = stdout(self.command().args(["capture-pane", "-p"]));
            let places: Option<Vec<_>> = texts.iter().map(|text| screen.find(text)).collect();
            (places?.is_sorted() && !gone.iter().any(|text| screen.contains(text))).then_some(())
        });
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}

#[test]
#[ignore = "needs tmux"]
fn top_follows_sorts_and_folds() {
    let program = program(|| {
        let _first = [hold("zebra/foal", 32 * MIB), hold("antelope", 8 * MIB)];
        // With the feature `malloc`, the C heap would have nothing in it, and so no row.
        crate::common::c_library_block(4096);
        stand_by();
        let _later = hold("latecomer", 64 * MIB);
        std::thread::sleep(std::time::Duration::from_secs(300));
    });
    let tmux = Tmux(tempfile::tempdir().unwrap());
    let variables =
        [("NMT_INTERVAL", "5ms"), ("NMT_RECORD_SIZE", "64K"), ("NMT_BUDGET_SOFT", "zerba=1G")];
    let mut child = Standing::start(program().env("NMT_RECORD", tmux.0.path()).envs(variables));
    tmux.top(&child);

    tmux.shows(
        &["running", "never used: `zerba`", "zebra", "32.0 MiB", "foal", "antelope", "C heap"],
        &[],
    );
    tmux.press(&["Home", "Left"]);
    tmux.shows(&["▸ zebra"], &["foal"]);
    tmux.press(&["t"]);
    tmux.shows(&["antelope", "zebra"], &[]);
    drop(child.0.stdin.take());
    tmux.press(&["g"]);
    tmux.shows(&["latecomer", "+64.0 MiB", "zebra"], &[]);
    drop(child);
    tmux.shows(&["cut off", "latecomer"], &[]);
    tmux.press(&["q"]);
    tmux.shows(&["left with 0"], &["zebra"]);
}

#[inline(never)]
fn arrive_late() -> Vec<u8> {
    std::hint::black_box(vec![1; 24 << 20])
}

#[test]
#[ignore = "needs tmux"]
fn top_splits_the_tag_under_the_cursor() {
    let program = program(|| {
        nmt::profile::start(16 << 10).unwrap();
        let _cache = fill_the_cache();
        stand_by();
        let _late = std::thread::Builder::new().name("straggler".into()).spawn(arrive_late);
        std::thread::sleep(std::time::Duration::from_secs(300));
    });
    let tmux = Tmux(tempfile::tempdir().unwrap());
    let mut child = Standing::start(&mut program());
    tmux.top(&child);
    tmux.shows(&["within db, estimated", "function", "support::hold"], &[]);
    drop(child.0.stdin.take());
    tmux.shows(&["+24.0 MiB"], &["arrive_late"]);
    tmux.press(&["g"]);
    tmux.press(&["Home"]);
    tmux.shows(&["within untagged, estimated", "arrive_late"], &["support::hold"]);
    tmux.press(&["s"]);
    tmux.shows(&["crate or library", "+24.0 MiB  sampler"], &["arrive_late"]);
    tmux.press(&["s"]);
    tmux.shows(&["growth  thread", "+24.0 MiB  straggler"], &[]);
}
