//! Reads from 50 loopback clients while the daemon imports a store, and prints the latencies.
//!
//! `cargo bench -p tallybook-daemon -- HOME [PAUSE_MS]`, where `HOME` holds a store from `benches/make_store.py`.
//! Each client sends its next request `PAUSE_MS` after the last reply. The default is at once.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tallybook::host::{Caller, MintOptions, Presence};
use tallybook::{Book, Environment};

const CLIENTS: usize = 50;
const LONGEST: Duration = Duration::from_secs(120);
const MOST_REQUESTS: usize = 20_000;
const ROUTES: [&str; 6] = ["status", "list", "events", "search", "cost", "conversation"];
const WORDS: [&str; 4] = ["test", "cache", "parser error", "index"];

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let Some(home) = arguments.next() else {
        println!("give the home folder of a generated store to run the load benchmark");
        return Ok(());
    };
    let pause = Duration::from_millis(arguments.next().map_or(Ok(0), |ms| ms.parse())?);
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("data/book.db");
    let mut book = Book::open(&path, Environment::isolated(&home))?;
    let token = book
        .mint_token(&Caller::local(), &MintOptions::default(), Some(&mut |_| Presence::Confirmed))?
        .token;
    let mut daemon = Command::new(env!("CARGO_BIN_EXE_tallybook-daemon"))
        .args(["--port", "0", "--home", &home, "--db"])
        .arg(&path)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let announced = daemon.stdout.take().and_then(|out| BufReader::new(out).lines().nth(1));
    let base = announced.ok_or("the daemon did not start")??.replace("listening on ", "");
    let headers = [(reqwest::header::AUTHORIZATION, format!("Bearer {}", token.expose()).parse()?)];
    let client = reqwest::Client::builder()
        .no_proxy()
        .default_headers(headers.into_iter().collect())
        .timeout(LONGEST)
        .build()?;
    let outcome = measure(client, base, pause).await;
    daemon.kill()?;
    daemon.wait()?;
    outcome
}

async fn measure(client: reqwest::Client, base: String, pause: Duration) -> Outcome<()> {
    let started = Instant::now();
    let import =
        client.post(format!("{base}/api/absorb")).json(&json!({"source": "all"})).send().await?;
    let importing = Arc::new(AtomicBool::new(true));
    let readers: Vec<_> = (0..CLIENTS)
        .map(|number| {
            tokio::spawn(read(client.clone(), base.clone(), number, pause, Arc::clone(&importing)))
        })
        .collect();
    let lines = import.text().await?;
    importing.store(false, Ordering::Relaxed);
    let summary: Value = serde_json::from_str(lines.lines().last().unwrap_or_default())?;
    println!("import: {:.1?}, {} {}", started.elapsed(), summary["type"], summary["added"]);

    let mut times: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for reader in readers {
        for (route, time) in reader.await?? {
            [route, "all"].into_iter().for_each(|name| times.entry(name).or_default().push(time));
        }
    }
    for (route, mut times) in times {
        times.sort_unstable();
        let [p50, p99, max] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
        println!(
            "{route:>12}: {:>6} requests, p50 {p50:>7.1?}, p99 {p99:>7.1?}, max {max:>7.1?}",
            times.len()
        );
    }
    Ok(())
}

/// One client's requests and how long each took. Any status but a success ends the run.
async fn read(
    client: reqwest::Client,
    base: String,
    number: usize,
    pause: Duration,
    importing: Arc<AtomicBool>,
) -> Outcome<Vec<(&'static str, Duration)>> {
    let (mut times, mut known) = (Vec::new(), None);
    for turn in (number..number + MOST_REQUESTS).take_while(|_| importing.load(Ordering::Relaxed)) {
        let get = |path: &str| client.get(format!("{base}/api/{path}"));
        let (route, request) = match (ROUTES[turn % ROUTES.len()], &known) {
            ("status", _) => ("status", get("status")),
            ("cost", _) => ("cost", get("cost?by=model&refresh=0")),
            ("search", _) => {
                let query = json!({"query": WORDS[turn / ROUTES.len() % WORDS.len()]});
                ("search", client.post(format!("{base}/api/search")).json(&query))
            }
            ("events", Some(id)) => {
                ("events", get(&format!("conversations/{id}/events?tail=20&tool_bodies=0")))
            }
            ("conversation", Some(id)) => ("conversation", get(&format!("conversations/{id}"))),
            _ => ("list", get("conversations?limit=20")),
        };
        let sent = Instant::now();
        let body = request.send().await?.error_for_status()?.bytes().await?;
        times.push((route, sent.elapsed()));
        if route == "list" {
            known = serde_json::from_slice::<Value>(&body)?["conversations"][number % 20]["id"]
                .as_str()
                .map(str::to_owned);
        }
        tokio::time::sleep(pause).await;
    }
    Ok(times)
}
