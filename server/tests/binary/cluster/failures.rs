//! Members that die, freeze, stop and come back.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{fs, io, thread};

use nix::sys::signal::Signal;

use super::trio::{ALL, Trio, fill, others, say};
use crate::harness::{Client, assert_mentions, eventually, nifi_request};

/// Makes writes that show if they are lost or made twice: a new key as DetectDuplicate stores it,
/// and a count of those in Redis.
struct Writer {
    name: String,
    acknowledged: AtomicUsize,
}

impl Writer {
    /// Two for each member.
    fn team(round: &str, members: &[usize]) -> Vec<(usize, Self)> {
        let writers = members.repeat(2).into_iter().enumerate();
        Vec::from_iter(writers.map(|(index, member)| {
            let (name, acknowledged) = (format!("{round}/{index}"), 0.into());
            (member, Self { name, acknowledged })
        }))
    }

    fn count(&self) -> usize {
        self.acknowledged.load(Relaxed)
    }

    fn key(&self, write: usize) -> Vec<u8> {
        format!("{}/{write}", self.name).into()
    }

    fn write(&self, nifi: &mut Client, redis: &mut Client) -> io::Result<()> {
        let key = self.key(self.count());
        let earlier = nifi.fetch("getAndPutIfAbsent", &[&key, &key])?;
        assert_eq!(earlier, b"", "a new key was called a duplicate");
        let counted = redis.call(&["incr", &self.name])?;
        assert_eq!(counted, (self.count() + 1).to_string());
        self.acknowledged.fetch_add(1, Relaxed);
        Ok(())
    }

    fn verify(&self, nifi: &mut Client, redis: &mut Client) {
        for key in (0..self.count()).map(|write| self.key(write)) {
            assert_eq!(nifi.get(&key).unwrap(), key, "a write is lost");
        }
        let counted: usize = redis.call(&["get", &self.name]).unwrap().parse().unwrap();
        assert!((self.count()..=self.count() + 1).contains(&counted));
    }
}

/// Ends the writers even if the test is failing.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs `story` while the writers work, and returns their errors. The story is given a function
/// that waits until each writer has made some more writes.
fn under_load(
    trio: &mut Trio,
    writers: &[(usize, Writer)],
    story: impl FnOnce(&mut Trio, &dyn Fn()),
) -> Vec<io::Error> {
    let finished = &AtomicBool::new(false);
    thread::scope(|threads| {
        let finish = Finish(finished);
        let running = Vec::from_iter(writers.iter().map(|(number, writer)| {
            let member = trio.member(*number);
            let (mut nifi, mut redis) = (member.nifi(), member.connect("redis"));
            threads.spawn(move || {
                while !finished.load(Relaxed) {
                    writer.write(&mut nifi, &mut redis)?;
                }
                Ok(())
            })
        }));
        story(trio, &|| {
            for ((_, writer), thread) in writers.iter().zip(&running) {
                let wanted = writer.count() + 30;
                eventually("the writes go on", || {
                    writer.count() >= wanted || thread.is_finished()
                });
            }
        });
        drop(finish);
        Vec::from_iter(
            running
                .into_iter()
                .filter_map(|it| it.join().unwrap().err()),
        )
    })
}

fn verify_through(trio: &Trio, number: usize, writers: &[(usize, Writer)]) {
    let member = trio.member(number);
    let (mut nifi, mut redis) = (member.nifi(), member.connect("redis"));
    for (_, writer) in writers {
        writer.verify(&mut nifi, &mut redis);
    }
}

/// Takes each member away in turn, the Raft leader first, and brings it back.
fn lose_each_member(harm: impl Fn(&mut Trio, usize), mend: impl Fn(&mut Trio, usize)) {
    let mut trio = Trio::start(&[]);
    let leader = trio.leader();
    for victim in ALL.map(|step| (leader + step) % 3) {
        let writers = Writer::team(&victim.to_string(), &others(victim));
        let errors = under_load(&mut trio, &writers, |trio, await_writes| {
            await_writes();
            harm(trio, victim);
            await_writes();
            mend(trio, victim);
            trio.await_health();
            await_writes();
        });
        assert!(errors.is_empty(), "without member {victim}: {errors:?}");
        verify_through(&trio, victim, &writers);
    }
}

#[test]
fn the_others_clients_lose_nothing_when_a_member_is_killed() {
    lose_each_member(
        |trio, victim| trio.kill(&[victim]),
        |trio, victim| trio.launch(&[victim]),
    );
}

#[test]
fn the_others_clients_lose_nothing_when_a_member_is_frozen() {
    lose_each_member(
        |trio, victim| trio.freeze(&[victim]),
        |trio, victim| trio.signal(&[victim], Signal::SIGCONT),
    );
}

#[test]
fn the_others_clients_lose_nothing_in_a_rolling_restart() {
    lose_each_member(
        |trio, victim| assert!(trio.member_mut(victim).stop(Signal::SIGTERM).success()),
        |trio, victim| trio.launch(&[victim]),
    );
}

#[test]
fn all_three_are_killed_and_come_back_in_any_order() {
    let mut trio = Trio::start(&[]);
    for (round, [first, second, last]) in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]]
        .into_iter()
        .enumerate()
    {
        let writers = Writer::team(&round.to_string(), &ALL);
        under_load(&mut trio, &writers, |trio, await_writes| {
            await_writes();
            trio.kill(&ALL);
        });
        trio.launch(&[first]);
        trio.await_readiness(first, &["503", "waiting"]);
        trio.launch(&[second]);
        trio.member_mut(first).await_ready();
        verify_through(&trio, first, &writers);
        trio.launch(&[last]);
        trio.await_health();
        verify_through(&trio, last, &writers);
    }
}

#[test]
fn a_member_that_was_away_is_sent_only_what_changed() {
    let mut trio = Trio::start(&[]);
    let mut client = trio.member(1).nifi();
    fill(&mut client, 0..20_000);
    trio.await_health();
    trio.kill(&[0]);
    fill(&mut client, 20_000..20_100);
    assert!(client.ask("remove", &[b"7"]).unwrap());

    let sent = |trio: &Trio| -> u64 {
        let each = others(0).map(|it| trio.report(it)["repaired_entries"].as_u64().unwrap());
        each.iter().sum()
    };
    let before = sent(&trio);
    trio.launch(&[0]);
    trio.await_health();
    let sent = sent(&trio) - before;
    assert!((100..2000).contains(&sent), "{sent}");

    // Its own disk shows that it has caught up.
    assert!(trio.member_mut(0).stop(Signal::SIGTERM).success());
    assert_mentions(&trio.check(0), &["map nifi: readable entries: 20099"]);
}

#[test]
fn a_member_whose_store_is_ruined_is_filled_again() {
    let mut trio = Trio::start(&[]);
    fill(&mut trio.member(0).nifi(), 0..3000);
    trio.kill(&[0]);
    fs::remove_file(trio.data(0).join("000000000001.segment")).unwrap();
    assert_mentions(&trio.check(0), &["is damaged. Start the member"]);
    trio.launch(&[0]);
    trio.await_health();
    assert_eq!(trio.report(0)["entries"], 3000);

    trio.kill(&[1]);
    assert_eq!(trio.member(0).nifi().key_set().unwrap().len(), 3000);
}

#[test]
fn relaxed_members_that_were_all_killed_lose_nothing_once_all_are_back() {
    let mut trio = Trio::start(&["--durability=relaxed"]);
    let writers = Writer::team("relaxed", &ALL);
    under_load(&mut trio, &writers, |trio, await_writes| {
        await_writes();
        trio.kill(&ALL);
    });
    trio.launch(&ALL);
    trio.await_health();
    verify_through(&trio, 1, &writers);
}

#[test]
fn a_member_that_is_cut_off_refuses_and_recovers_by_itself() {
    let mut trio = Trio::start(&[]);
    for alone in [0, 2] {
        let member = trio.member(alone);
        let (mut nifi, mut redis) = (member.nifi(), member.connect("redis"));
        assert_eq!(say(&mut redis, "set jam plum"), "OK");
        trio.freeze(&others(alone));
        trio.await_readiness(alone, &["503", "cut off"]);

        for command in ["get jam", "set jam fig", "dbsize"] {
            assert_mentions(&say(&mut redis, command), &["CLUSTERDOWN"]);
        }
        assert_eq!(say(&mut redis, "ping"), "PONG");
        nifi.send(&nifi_request("put", &[b"jam", b"fig"])).unwrap();
        assert_eq!(nifi.rest(), b"");
        // NiFi's client waits out its timeout if the handshake is what fails.
        assert!(member.nifi().get(b"jam").is_err());

        trio.signal(&others(alone), Signal::SIGCONT);
        trio.await_health();
        assert_mentions(&trio.readiness(alone), &["200 OK"]);
        assert_eq!(say(&mut redis, "get jam"), "plum");
        assert_eq!(trio.member(alone).nifi().get(b"jam").unwrap(), b"");
    }
}

/// Member 0 leads the database, and member 2 forwards to it.
#[test]
fn a_write_that_is_overtaken_by_a_split_gets_no_false_answer() {
    let mut trio = Trio::start(&[]);
    for alone in [0, 2] {
        let (mut redis, key) = (trio.member(alone).connect("redis"), alone.to_string());
        trio.freeze(&others(alone));
        let reply = redis.call(&["incr", &key]).unwrap_or("UNKNOWN".into());
        trio.signal(&others(alone), Signal::SIGCONT);
        trio.await_health();
        let stored = trio.member(1).connect("redis").call(&["get", &key]);
        match (reply.split(' ').next().unwrap(), stored.unwrap().as_str()) {
            ("CLUSTERDOWN", "nil") | ("UNKNOWN", "nil" | "1") => {}
            (_, stored) => panic!("the reply was {reply}, and the value is {stored}"),
        }
    }
}
