//! No acknowledged write is lost.

use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;

use crate::harness::{
    Client, LARDER, Member, eventually, folder, nifi_request, redis_request, serve_under,
};

const WRITERS: usize = 16;
const KEYS_PER_WRITER: usize = 50;
const WRITES_PER_LIFE: usize = 1500;

/// Each writer overwrites its own keys in turn, so that the log needs compacting. Odd ones speak
/// Redis, and count their writes in the same transaction.
#[derive(Clone, Copy)]
struct Writer {
    id: usize,
    acknowledged: usize,
}

impl Writer {
    fn key(self, write: usize) -> String {
        format!("{}/{}", self.id, write % KEYS_PER_WRITER)
    }

    fn value(write: usize) -> String {
        format!("{write} ").repeat(if write.is_multiple_of(97) {
            20_000
        } else {
            write % 900 + 1
        })
    }

    fn connect(self, member: &Member) -> Client {
        if self.id.is_multiple_of(2) {
            member.nifi()
        } else {
            member.connect("redis")
        }
    }

    fn write_next(&mut self, client: &mut Client) -> io::Result<()> {
        let (key, value) = (self.key(self.acknowledged), Self::value(self.acknowledged));
        if self.id.is_multiple_of(2) {
            assert!(client.ask("put", &[key.as_bytes(), value.as_bytes()])?);
        } else {
            let counter = self.id.to_string();
            let commands = [
                &["multi"][..],
                &["set", &key, &value],
                &["incr", &counter],
                &["exec"],
            ];
            client.send(&commands.map(redis_request).concat())?;
            let reply = (0..4).map(|_| client.reply()).last().unwrap()?;
            if reply.contains("stopping") {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            assert_eq!(reply, format!("OK {}", self.acknowledged + 1));
        }
        self.acknowledged += 1;
        Ok(())
    }

    /// Returns whether the write that had no answer was made.
    fn verify(&mut self, member: &Member) -> bool {
        let mut nifi = member.nifi();
        let mut has = |writer: Self, write| {
            nifi.get(writer.key(write).as_bytes()).unwrap() == Self::value(write).as_bytes()
        };
        let unanswered_was_made = has(*self, self.acknowledged);
        self.acknowledged += usize::from(unanswered_was_made);
        for write in self.acknowledged.saturating_sub(KEYS_PER_WRITER)..self.acknowledged {
            assert!(
                has(*self, write),
                "write {write} of writer {} is lost",
                self.id
            );
        }
        if self.id % 2 == 1 {
            let counted = member
                .connect("redis")
                .call(&["get", &self.id.to_string()])
                .unwrap();
            assert_eq!(
                counted.parse().unwrap_or(0),
                self.acknowledged,
                "half a transaction"
            );
        }
        unanswered_was_made
    }
}

/// Returns how many writes were made without being answered.
fn stop_under_load(durability: &str, signal: Signal, lives: usize) -> usize {
    let (data, flags) = (folder(), ["--redis-db=0=nifi", "--durability", durability]);
    let mut writers: Vec<_> = (0..WRITERS)
        .map(|id| Writer {
            id,
            acknowledged: 0,
        })
        .collect();
    let (mut member, mut unanswered) = (Member::start(data.path(), &flags), 0);
    for _ in 0..lives {
        let writes = &AtomicUsize::new(0);
        std::thread::scope(|threads| {
            for writer in &mut writers {
                let mut client = writer.connect(&member);
                threads.spawn(move || {
                    while writer.write_next(&mut client).is_ok() {
                        writes.fetch_add(1, Ordering::Relaxed);
                    }
                });
            }
            eventually("the load runs", || {
                writes.load(Ordering::Relaxed) > WRITES_PER_LIFE
            });
            member.stop(signal);
        });
        member = Member::start(data.path(), &flags);
        unanswered += writers
            .iter_mut()
            .map(|writer| usize::from(writer.verify(&member)))
            .sum::<usize>();
    }
    assert!(
        !data.path().join("000000000001.segment").exists(),
        "nothing was compacted"
    );
    unanswered
}

#[test]
fn every_acknowledged_write_survives_being_killed_again_and_again() {
    stop_under_load("sync", Signal::SIGKILL, 20);
}

#[test]
fn relaxed_writes_survive_a_kill_too() {
    stop_under_load("relaxed", Signal::SIGKILL, 8);
}

/// DetectDuplicate loses a FlowFile whose write was made but not answered.
#[test]
fn a_clean_stop_answers_every_write_that_it_made() {
    assert_eq!(stop_under_load("sync", Signal::SIGTERM, 6), 0);
}

/// Follows each marked value through a trace of system calls.
#[derive(Default)]
struct Trace {
    /// The segment that each value was written to, until a sync of it has returned.
    unsynced: HashMap<String, String>,
    synced: Vec<String>,
    /// The values that each thread's running sync covers.
    syncing: HashMap<String, Vec<String>>,
    replies: usize,
    early_replies: usize,
}

impl Trace {
    fn follow(&mut self, line: &str) {
        let (thread, call) = line.split_once(' ').unwrap();
        let call = call.trim_start();
        let file = call.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let mut values = call
            .split("[[")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once("]]")?.0.to_owned()));
        if call.starts_with("pwrite64(") {
            self.unsynced
                .extend(values.map(|value| (value, file.clone())));
        } else if call.starts_with("sendto(") || call.starts_with("write(") {
            if let Some(value) = values.next() {
                self.replies += 1;
                self.early_replies += usize::from(!self.synced.contains(&value));
            }
        } else if call.starts_with("fdatasync(") {
            let covered = self
                .unsynced
                .extract_if(|_, written_to| *written_to == file);
            self.syncing
                .insert(thread.into(), covered.map(|(value, _)| value).collect());
        }
        if call.contains("fdatasync") && call.ends_with("= 0") {
            self.synced.extend(self.syncing.remove(thread).unwrap());
        }
    }

    /// Each connection writes a value and reads it back in one go, so its reply shows the value.
    fn of_member(durability: &str) -> Self {
        let (data, output) = (folder(), tempfile::NamedTempFile::new().unwrap());
        let mut strace = Command::new("strace");
        strace.args([
            "-D",
            "-f",
            "-y",
            "-s",
            "65536",
            "-e",
            "trace=pwrite64,fdatasync,sendto,write",
            "-o",
        ]);
        strace.arg(output.path()).arg(LARDER);
        let mut member = Member::spawn(&mut serve_under(
            strace,
            data.path(),
            &["--durability", durability],
        ));
        std::thread::scope(|threads| {
            for writer in 0..4 {
                let mut client = member.nifi();
                threads.spawn(move || {
                    for write in 0..50 {
                        let (key, value) =
                            (format!("{writer}/{write}"), format!("[[{writer}/{write}]]"));
                        let put = nifi_request("put", &[key.as_bytes(), value.as_bytes()]);
                        let get = nifi_request("get", &[key.as_bytes()]);
                        client.send(&[put, get].concat()).unwrap();
                        assert!(
                            client
                                .take(5 + value.len())
                                .unwrap()
                                .ends_with(value.as_bytes())
                        );
                    }
                });
            }
        });
        member.stop(Signal::SIGTERM);
        let read = || std::fs::read_to_string(output.path()).unwrap();
        eventually("the trace is whole", || read().contains("+++ exited"));
        let mut trace = Self::default();
        read().lines().for_each(|line| trace.follow(line));
        trace
    }
}

#[test]
#[ignore = "needs strace"]
fn each_reply_leaves_after_its_sync() {
    let trace = Trace::of_member("sync");
    assert_eq!((trace.replies, trace.early_replies), (200, 0));
    assert!(
        Trace::of_member("relaxed").early_replies > 0,
        "the trace cannot see an early reply"
    );
}
