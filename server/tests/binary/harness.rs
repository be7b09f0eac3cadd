//! Starting members, and the least of each protocol that the tests need.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

pub const LARDER: &str = env!("CARGO_BIN_EXE_larder");
/// Only ever reached by a test that is failing.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// `larder serve` on free ports. They are set by variables, so that a test's flags beat them.
pub fn serve(data: &Path, flags: &[&str]) -> Command {
    serve_under(Command::new(LARDER), data, flags)
}

/// The same, at the end of a command that wraps the binary.
pub fn serve_under(mut command: Command, data: &Path, flags: &[&str]) -> Command {
    for door in ["NIFI", "NIFI_SET", "REDIS", "HAZELCAST", "ADMIN", "PEER"] {
        command.env(format!("LARDER_{door}_PORT"), "0");
    }
    command.env("LARDER_DATA", data).arg("serve").args(flags);
    command
}

/// The one message of a command that must fail.
pub fn complaint(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(
        (status.code(), &stdout[..]),
        (Some(2), &b""[..]),
        "{message}"
    );
    assert_eq!(message.matches("error:").count(), 1, "{message}");
    message
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Member {
    process: Child,
    output: NamedTempFile,
    log: NamedTempFile,
}

impl Member {
    pub fn start(data: &Path, flags: &[&str]) -> Self {
        Self::spawn(&mut serve(data, flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut member = Self::launch(command);
        member.await_ready();
        member
    }

    /// Does not wait until it is ready.
    pub fn launch(command: &mut Command) -> Self {
        let [output, log] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let process = command
            .stdout(output.reopen().unwrap())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            process,
            output,
            log,
        }
    }

    pub fn await_ready(&mut self) {
        eventually("the member is ready", || {
            let status = self.process.try_wait().unwrap();
            assert_eq!(status, None, "{}", self.log());
            self.is_ready()
        });
    }

    pub fn is_ready(&self) -> bool {
        let line = self.ready_line();
        line.contains("ready") && line.ends_with('\n')
    }

    fn ready_line(&self) -> String {
        std::fs::read_to_string(self.output.path()).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn address(&self, door: &str) -> SocketAddr {
        let line = self.ready_line();
        let mut fields = line.split_whitespace();
        let address = fields.find_map(|field| field.strip_prefix(door)?.strip_prefix('='));
        address.unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn connect(&self, door: &str) -> Client {
        Client::connect(self.address(door)).unwrap()
    }

    pub fn nifi(&self) -> Client {
        let mut client = self.connect("nifi");
        client.send(b"NiFi\0\0\0\x03").unwrap();
        assert_eq!(client.take(1).unwrap(), [0x14]);
        client
    }

    /// One of the commands that look inside this member.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(LARDER);
        command
            .args(words)
            .arg(format!("--nifi-port={}", self.address("nifi").port()));
        command
    }

    /// The most memory that the process has had, in KiB.
    pub fn peak_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("VmHWM"))
            .unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.await_exit()
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the member exits", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn take(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Waits for the member to hang up, and returns what it sent first.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        bytes
    }

    /// A NiFi call that is answered with a truth value.
    pub fn ask(&mut self, name: &str, blobs: &[&[u8]]) -> io::Result<bool> {
        self.send(&nifi_request(name, blobs))?;
        Ok(self.take(1)? == [1])
    }

    pub fn get(&mut self, key: &[u8]) -> io::Result<Vec<u8>> {
        self.fetch("get", &[key])
    }

    /// A NiFi call that is answered with a value.
    pub fn fetch(&mut self, name: &str, blobs: &[&[u8]]) -> io::Result<Vec<u8>> {
        self.send(&nifi_request(name, blobs))?;
        self.blob()
    }

    pub fn key_set(&mut self) -> io::Result<Vec<Vec<u8>>> {
        self.send(&nifi_request("keySet", &[]))?;
        (0..self.number()?).map(|_| self.blob()).collect()
    }

    fn blob(&mut self) -> io::Result<Vec<u8>> {
        let len = self.number()?;
        self.take(len)
    }

    fn number(&mut self) -> io::Result<usize> {
        Ok(u32::from_be_bytes(self.take(4)?.try_into().unwrap()) as usize)
    }

    /// A Redis command. The reply is its parts without their framing, joined by spaces.
    pub fn call(&mut self, words: &[&str]) -> io::Result<String> {
        self.send(&redis_request(words))?;
        self.reply()
    }

    pub fn reply(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let line = line
            .strip_suffix("\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(match line.split_at(1) {
            ("$" | "*", "-1") => "nil".into(),
            ("$", len) => {
                let bytes = self.take(len.parse::<usize>().unwrap() + 2)?;
                String::from_utf8_lossy(&bytes[..bytes.len() - 2]).into()
            }
            ("*", count) => {
                let items = (0..count.parse().unwrap()).map(|_: usize| self.reply());
                items.collect::<io::Result<Vec<_>>>()?.join(" ")
            }
            (_, text) => text.into(),
        })
    }
}

pub fn nifi_request(name: &str, blobs: &[&[u8]]) -> Vec<u8> {
    let mut request = [&(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
    for blob in blobs {
        request.extend([&(blob.len() as u32).to_be_bytes(), *blob].concat());
    }
    request
}

pub fn redis_request(words: &[&str]) -> Vec<u8> {
    let bulks = words
        .iter()
        .map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", words.len(), bulks.collect::<String>()).into()
}
