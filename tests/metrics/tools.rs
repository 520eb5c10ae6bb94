//! The metrics and the example server, judged by promtool, Prometheus and pprof.
//!
//! Every server here is started by the test, on loopback, and ended by it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::text::Metrics;
use crate::{ODD_NAME, allocate, tag};

struct Server {
    child: Child,
    address: String,
}

impl Server {
    /// Starts `command`, and finds its address in the first line of its output that has `marker`.
    fn start(command: &mut Command, marker: &str) -> Server {
        let (output, writer) = std::io::pipe().unwrap();
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        let mut server = Server { child: command.spawn().unwrap(), address: String::new() };
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut lines = BufReader::new(output).lines().map_while(Result::ok);
        let line = lines.by_ref().inspect(|line| println!("{line}")).find(|l| l.contains(marker));
        let line = line.expect("the server ended before it listened");
        let port = line.split("127.0.0.1:").nth(1).unwrap().split(' ').next().unwrap();
        server.address = format!("127.0.0.1:{port}");
        std::thread::spawn(move || lines.count());
        server
    }

    fn example() -> Server {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "build",
            "--all-features",
            "--example=metrics_server",
            "--message-format=json",
        ]);
        let messages = run(cargo.current_dir(env!("CARGO_MANIFEST_DIR")));
        let mut messages =
            messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let built =
            messages.rfind(|message| message["target"]["name"] == "metrics_server").unwrap();
        Server::start(Command::new(built["executable"].as_str().unwrap()).arg("0"), "listening on")
    }

    /// The body, if the status is 200.
    fn get(&self, path: &str) -> Option<String> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.address).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n")?;
        (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
    }

    /// Waits until Prometheus has an answer of one series.
    fn query(&self, expression: &str) -> f64 {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        for _ in 0..1200 {
            if let Some(body) = self.get(&format!("/api/v1/query?query={encoded}")) {
                let answer: Value = serde_json::from_str(&body).unwrap();
                if let [series] = &answer["data"]["result"].as_array().unwrap()[..] {
                    return series["value"][1].as_str().unwrap().parse().unwrap();
                }
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("Prometheus has no answer to {expression}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|out| String::from_utf8_lossy(out));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

/// promtool fails on a lint as well as on a syntax error.
fn check_with_promtool(text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(&file).unwrap()));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let odd = tag(ODD_NAME);
    odd.set_budget(nmt::Budget::unlimited().soft(1 << 30).hard(2 << 30).fatal(3 << 30));
    let request = odd.transient("request").unwrap();
    let _blocks = [allocate(&odd, 100), allocate(&request, 100)];
    check_with_promtool(&(nmt::report().prometheus() + &nmt::resident().unwrap().prometheus()));
}

#[test]
#[ignore = "needs prometheus, promtool and go"]
fn prometheus_scrapes_the_example_and_pprof_reads_its_profiles() {
    let (example, folder) = (Server::example(), tempfile::tempdir().unwrap());
    for page in (0..8).chain([0; 40]) {
        example.get(&format!("/page/{page}")).unwrap();
    }
    let text = example.get("/metrics").unwrap();
    check_with_promtool(&text);
    let cached = Metrics::parse(&text).get("nmt_live_bytes", &["app/cache"]).unwrap() as f64;
    assert!(cached > 8e6);

    let config = format!(
        "scrape_configs: [{{job_name: app, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]",
        example.address
    );
    fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(&folder).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let prometheus = Server::start(&mut command, "Listening on");
    assert_eq!(prometheus.query("up == 1"), 1.0);
    assert_eq!(prometheus.query(r#"sum(nmt_live_bytes{tag=~"app(/.*)?"})"#), cached);
    let used = r#"nmt_budget_used_bytes / ignoring(limit) nmt_budget_limit_bytes{limit="soft"}"#;
    assert_eq!(prometheus.query(used), cached / f64::from(64 << 20));
    assert!(prometheus.query("nmt_resident_bytes") > cached);
    assert!(prometheus.query("sum(rate(nmt_allocations_total[1m]))") >= 0.0);
    assert_eq!(prometheus.query("sum(resets(nmt_allocations_total[1m]))"), 0.0);

    for (route, kind, function) in
        [("heap", "inuse_space", "load_page"), ("allocs", "alloc_space", "split_lines")]
    {
        let url = format!("http://{}/debug/pprof/{route}", example.address);
        let mut pprof = Command::new("go");
        let table =
            run(pprof.args(["tool", "pprof", "-top", &url]).env("PPROF_TMPDIR", folder.path()));
        let first = table.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap();
        assert!(table.contains(&format!("Type: {kind}")), "{table}");
        assert!(first.ends_with(&format!(" metrics_server::{function}")), "{table}");
    }
}
