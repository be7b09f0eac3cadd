//! Members inside this process, and the commands that look at their objects.

use std::process::Command;
use std::time::Duration;

use larder::{Config, Error, Larder};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::cluster::Reserved;
use crate::harness::{Client, LARDER, Member, assert_mentions, complaint, folder, serve};

const NO_TIME: Duration = Duration::ZERO;
const LONG: Duration = Duration::from_secs(60);

fn command(larder: &Larder, words: &[&str]) -> Command {
    let port = larder.address("admin").unwrap().port();
    let mut command = Command::new(LARDER);
    command.args(words).arg(format!("--admin-port={port}"));
    command
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn survey(larder: &Larder) -> Value {
    serde_json::from_str(&output(&mut command(larder, &["objects", "--json"]))).unwrap()
}

async fn until_awaited(larder: &Larder, waiters: usize) {
    let count = || {
        survey(larder)["objects"][0]["waiters"]
            .as_array()
            .map(Vec::len)
    };
    let waiting = async {
        while count() != Some(waiters) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(LONG, waiting).await.unwrap();
}

#[tokio::test]
async fn a_lone_member_keeps_everything_through_a_restart() {
    let data = folder();
    let larder = Larder::start(Config::new(data.path())).await.unwrap();
    assert_eq!(
        ["peer", "redis", "admin"].map(|port| larder.address(port)),
        [None; 3]
    );
    let jars = larder.map("jars").unwrap();
    jars.put("jam", "plum").await.unwrap();
    assert_eq!(jars.put_if_absent("jam", "fig").await, Ok(false));
    assert_eq!(jars.compare_and_set("jam", "plum", "sloe").await, Ok(true));
    assert_eq!(
        (jars.delete("honey").await, jars.count().await),
        (Ok(false), Ok(1))
    );
    assert_eq!(
        larder.counter("tickets").alter_and_get(|old| old + 7).await,
        Ok(7)
    );
    assert_eq!(
        larder
            .reference("note")
            .compare_and_set(None, Some(b"hi"))
            .await,
        Ok(true)
    );
    assert_eq!(larder.semaphore("seats").init(2).await, Ok(true));
    assert_eq!(larder.latch("gate").try_set_count(1).await, Ok(true));
    let fence = larder.lock("door").lock().await.unwrap().fence();
    let busy = Larder::start(Config::new(data.path())).await.err().unwrap();
    assert_mentions(&busy.to_string(), &["in use"]);
    larder.stop().await.unwrap();
    assert!(matches!(jars.get("jam").await, Err(Error::Refused(_))));
    drop(jars);

    let larder = Larder::start(Config::new(data.path())).await.unwrap();
    assert_eq!(
        larder.map("jars").unwrap().get("jam").await,
        Ok(Some("sloe".into()))
    );
    assert_eq!(larder.counter("tickets").increment_and_get().await, Ok(8));
    assert_eq!(larder.reference("note").get().await, Ok(Some("hi".into())));
    let door = larder.lock("door").try_lock(NO_TIME).await.unwrap();
    assert!(door.unwrap().fence() > fence);
    let (seats, gate) = (larder.semaphore("seats"), larder.latch("gate"));
    let permits = seats.acquire(2).await.unwrap();
    assert!(seats.try_acquire(1, NO_TIME).await.unwrap().is_none());
    permits.release().await.unwrap();
    assert_eq!(
        (seats.available().await, gate.wait(NO_TIME).await),
        (Ok(2), Ok(false))
    );
    let (opened, counted) = tokio::join!(gate.wait(LONG), gate.count_down());
    assert_eq!(
        (opened, counted, gate.count().await),
        (Ok(true), Ok(()), Ok(0))
    );
    larder.stop().await.unwrap();
}

#[tokio::test]
async fn mistakes_are_refused_with_a_reason() {
    let mistyped = Larder::start(Config::in_memory().set("durabilty", "sync")).await;
    assert_mentions(&mistyped.err().unwrap().to_string(), &["--durabilty"]);
    let larder = Larder::start(Config::in_memory()).await.unwrap();
    assert!(larder.map("larder:receipts").is_err());
    let refusals = [
        larder.counter(&"n".repeat(1025)).get().await.map(drop),
        larder.reference("note").set(Some(&vec![0; 2 << 20])).await,
        larder.semaphore("seats").acquire(0).await.map(drop),
    ];
    for (refusal, reason) in refusals
        .into_iter()
        .zip(["a name", "at most", "out of range"])
    {
        assert!(
            matches!(&refusal, Err(Error::Refused(it)) if it.contains(reason)),
            "{refusal:?}"
        );
    }
}

#[tokio::test]
async fn three_members_share_a_sequence_a_topic_and_a_lock() {
    let (home, peers) = (folder(), [(); 3].map(|()| Reserved::new()));
    let members = Vec::from_iter(peers.iter().map(|it| it.address().to_string())).join(",");
    let start = |number: usize| {
        let config = Config::new(home.path().join(number.to_string())).set("members", &members);
        Larder::start(
            config
                .set("peer-port", peers[number].address().port())
                .set("redis-port", 0),
        )
    };
    let larders = <[_; 3]>::from(tokio::try_join!(start(0), start(1), start(2)).unwrap());
    let mut drawers = JoinSet::new();
    for larder in &larders {
        let (tickets, lock) = (larder.counter("tickets"), larder.lock("door"));
        let tally = larder.counter("tally");
        drawers.spawn(async move {
            let mut numbers = Vec::new();
            for _ in 0..10 {
                numbers.push(tickets.alter_and_get(|old| old + 1).await.unwrap());
                let guard = lock.lock().await.unwrap();
                tally
                    .get_and_set(tally.get().await.unwrap() + 1)
                    .await
                    .unwrap();
                guard.unlock().await.unwrap();
            }
            numbers
        });
    }
    let mut numbers = drawers.join_all().await.concat();
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(1..=30));

    let mut heard = larders[1].topic("news").subscribe().unwrap();
    // Delivery is at most once, and the partitions may still be finding their primaries.
    let publishing = async {
        loop {
            larders[0].topic("news").publish("jam").await.unwrap();
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        message = timeout(LONG, heard.next()) => assert_eq!(message.unwrap().unwrap(), b"jam"),
        () = publishing => {}
    }
    larders[0]
        .map("redis-0")
        .unwrap()
        .put("jam", "plum")
        .await
        .unwrap();
    let mut redis = Client::connect(larders[2].address("redis").unwrap()).unwrap();
    assert_eq!(redis.call(&["get", "jam"]).unwrap(), "plum");

    let [first, second, _third] = larders;
    first.stop().await.unwrap();
    assert_eq!(second.counter("tally").get().await, Ok(30));
}

#[tokio::test]
async fn an_operator_sees_who_holds_and_awaits_a_lock_and_ends_the_holders_session() {
    let larder = Larder::start(Config::in_memory().set("admin-port", 0))
        .await
        .unwrap();
    assert_mentions(
        &output(&mut command(&larder, &["objects"])),
        &["no objects"],
    );
    let lock = larder.lock("do\x1bor");
    let stuck = lock.lock().await.unwrap();
    let wait = || {
        let lock = lock.clone();
        tokio::spawn(async move { lock.lock().await })
    };
    let abandoned = wait();
    until_awaited(&larder, 1).await;
    let waiting = wait();
    until_awaited(&larder, 2).await;
    abandoned.abort();
    until_awaited(&larder, 1).await;

    let holder = survey(&larder)["objects"][0]["holders"][0]["session"].to_string();
    let (fence, held) = (
        format!("do\\x1bor: fence {}", stuck.fence()),
        format!("held by session {holder}"),
    );
    let listing = output(&mut command(&larder, &["objects", "do\x1bor"]));
    assert_mentions(
        &listing,
        &[&fence, &held, "awaited by session", "embedded in process"],
    );
    let other = command(&larder, &["objects", "window"]).output().unwrap();
    assert_eq!(other.status.code(), Some(1));

    output(&mut command(&larder, &["end-session", &holder]));
    assert!(waiting.await.unwrap().unwrap().fence() > stuck.fence());
    assert_eq!(stuck.confirm().await, Err(Error::SessionEnded));
    assert_mentions(
        &complaint(&mut command(&larder, &["end-session", &holder])),
        &["no session"],
    );
}

#[tokio::test]
async fn damage_to_the_objects_is_reported_and_never_served() {
    let data = folder();
    let larder = Larder::start(Config::new(data.path())).await.unwrap();
    larder.reference("note").set(Some(b"quince")).await.unwrap();
    larder.stop().await.unwrap();
    let check = || {
        Command::new(LARDER)
            .arg("check")
            .arg(data.path())
            .output()
            .unwrap()
    };
    assert!(check().status.success());

    let files = std::fs::read_dir(data.path())
        .unwrap()
        .map(|it| it.unwrap().path());
    for path in files {
        let mut bytes = std::fs::read(&path).unwrap();
        if let Some(offset) = bytes.windows(6).position(|it| it == b"quince") {
            bytes[offset] ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
    }
    assert_mentions(
        &String::from_utf8(check().stdout).unwrap(),
        &["is damaged", "cluster.objects."],
    );
    let mut member = Member::launch(&mut serve(data.path(), &[]));
    assert!(!member.await_exit().success());
    assert_mentions(&member.log(), &["cannot keep the locks and counters"]);
}

#[tokio::test]
async fn a_recovery_keeps_the_counters_and_frees_the_locks_under_higher_fences() {
    let (home, peers) = (folder(), [(); 3].map(|()| Reserved::new()));
    let addresses = Vec::from_iter(peers.iter().map(|it| it.address().to_string()));
    let directory = |number: usize| home.path().join(number.to_string());
    let start = |number: usize| {
        let config = Config::new(directory(number)).set("members", addresses.join(","));
        Larder::start(config.set("peer-port", peers[number].address().port()))
    };
    let (first, behind, ahead) = tokio::try_join!(start(0), start(1), start(2)).unwrap();
    assert_eq!(behind.counter("tickets").add_and_get(5).await, Ok(5));
    behind.stop().await.unwrap();
    assert_eq!(ahead.counter("tickets").add_and_get(5).await, Ok(10));
    let guard = first.lock("door").lock().await.unwrap();
    ahead.stop().await.unwrap();
    first.stop().await.unwrap();

    for number in [1, 2] {
        let mut recover = Command::new(LARDER);
        recover
            .arg("recover")
            .arg(directory(number))
            .arg("--accept-data-loss");
        output(recover.arg(format!("--survivors={}", addresses[1..].join(","))));
    }
    let (behind, _ahead) = tokio::try_join!(start(1), start(2)).unwrap();
    assert_eq!(behind.counter("tickets").increment_and_get().await, Ok(11));
    let door = behind.lock("door").try_lock(NO_TIME).await.unwrap();
    assert!(door.unwrap().fence() > guard.fence());
}
