//! Several processes draw numbers from one sequence a day, and announce each on a topic.
//!
//! Each process is a member. Start three, in three terminals:
//!
//! ```sh
//! cargo run --release --example tickets -- /tmp/tickets-1 7601 127.0.0.1:7601,127.0.0.1:7602,127.0.0.1:7603
//! ```
//!
//! and the same with 2 and 7602, and with 3 and 7603. Kill any of them, or all, and start them
//! again: no number comes twice.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use larder::{Config, Error, Larder};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [directory, port, members] = &arguments[..] else {
        bail!("give a directory, this member's peer port, and the peer addresses of all members");
    };
    let config = Config::new(directory).set("peer-port", port);
    let larder = Larder::start(config.set("members", members)).await?;

    let mut announcements = larder.topic("tickets").subscribe()?;
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            heard = announcements.next() => println!("{}", String::from_utf8_lossy(&heard?)),
            // A number whose outcome is unknown is left out, and is never given again.
            _ = ticks.tick() => if let Err(error) = draw(&larder, port).await {
                eprintln!("no ticket this time: {error}");
            },
            _ = tokio::signal::ctrl_c() => return Ok(larder.stop().await?),
        }
    }
}

async fn draw(larder: &Larder, desk: &str) -> Result<(), Error> {
    let now = humantime::format_rfc3339(SystemTime::now()).to_string();
    let day = &now[.."2000-01-01".len()];
    let sequence = larder.counter(&format!("tickets-{day}"));
    let number = sequence.increment_and_get().await?;
    let announcement = format!("{day} #{number}, drawn at {desk}");
    larder.topic("tickets").publish(announcement).await
}
