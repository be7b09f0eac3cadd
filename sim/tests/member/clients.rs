//! Clients that use the member as NiFi's processors and Redis programs do.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use larder_sim::Random;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::history::History;
use crate::world::{NIFI, REDIS};

const SIGNAL: &str = "signal";
const TRANSFERS: &str = "transfers";

pub struct Client {
    nifi: BufReader<TcpStream>,
    redis: BufReader<TcpStream>,
    history: Arc<Mutex<History>>,
    random: Random,
}

impl Client {
    pub async fn connect(history: Arc<Mutex<History>>, seed: u64) -> io::Result<Self> {
        let mut nifi = BufReader::new(TcpStream::connect(NIFI).await?);
        let mut random = Random::new(seed);
        send(&mut nifi, b"NiFi\0\0\0\x03", &mut random).await?;
        assert_eq!(nifi.read_u8().await?, 0x14);
        Ok(Self {
            nifi,
            redis: BufReader::new(TcpStream::connect(REDIS).await?),
            history,
            random,
        })
    }

    pub async fn do_something(&mut self) -> io::Result<()> {
        match self.random.below(4) {
            0 => {
                let latest = self.history().answers / 8;
                let identifier = latest + self.random.within(0..8);
                self.detect_duplicate(identifier).await
            }
            1 => self.notify().await,
            2 => self.transfer().await,
            _ => self.audit().await,
        }
    }

    /// Asks again about everything that any client was told, and takes each identifier off the
    /// list once it is answered.
    pub async fn verify(&mut self, identifiers: &mut Vec<u64>) -> io::Result<()> {
        while let Some(&identifier) = identifiers.last() {
            self.detect_duplicate(identifier).await?;
            identifiers.pop();
        }
        self.notify().await?;
        self.audit().await
    }

    async fn detect_duplicate(&mut self, identifier: u64) -> io::Result<()> {
        let claim = self.random.number();
        let value = claim
            .to_be_bytes()
            .repeat(if identifier.is_multiple_of(50) {
                5000
            } else {
                1
            });
        self.ask_nifi(
            "getAndPutIfAbsent",
            &[&blob(&identifier.to_be_bytes()), &blob(&value)],
        )
        .await?;
        let earlier = self.read_blob().await?;
        let owner = earlier
            .first_chunk()
            .map_or(claim, |owner| u64::from_be_bytes(*owner));
        let is_whole = earlier.is_empty() || earlier == owner.to_be_bytes().repeat(value.len() / 8);
        self.history()
            .require(is_whole, || format!("the value of {identifier} is garbled"));
        self.history().saw_owner(identifier, owner);
        Ok(())
    }

    async fn notify(&mut self) -> io::Result<()> {
        let (key, floor) = (blob(SIGNAL.as_bytes()), self.history().floor(SIGNAL));
        self.ask_nifi("fetch", &[&key]).await?;
        let revision = self.nifi.read_i64().await?.max(0);
        let count = self
            .read_blob()
            .await?
            .try_into()
            .map_or(0, i64::from_be_bytes);
        self.history().saw_count(SIGNAL, floor, count);

        self.history().may_increment(SIGNAL, 1);
        self.ask_nifi(
            "replace",
            &[
                &key,
                &revision.to_be_bytes(),
                &blob(&(count + 1).to_be_bytes()),
            ],
        )
        .await?;
        if self.nifi.read_u8().await? == 1 {
            self.history().made_count(SIGNAL, floor, count + 1);
        } else {
            self.history().may_increment(SIGNAL, -1);
            self.history().tally.note("lost a race to replace");
        }
        Ok(())
    }

    async fn transfer(&mut self) -> io::Result<()> {
        let floor = self.history().floor(TRANSFERS);
        self.history().may_increment(TRANSFERS, 1);
        let sums = self.transaction("incr credit\ndecr debit").await?;
        self.history().made_count(TRANSFERS, floor, sums);
        Ok(())
    }

    async fn audit(&mut self) -> io::Result<()> {
        let floor = self.history().floor(TRANSFERS);
        let credit = self.transaction("get credit\nget debit").await?;
        self.history().saw_count(TRANSFERS, floor, credit);
        Ok(())
    }

    /// Runs two commands whose answers must cancel out, and returns the first.
    async fn transaction(&mut self, commands: &str) -> io::Result<i64> {
        send(
            &mut self.redis,
            format!("multi\n{commands}\nexec\n").as_bytes(),
            &mut self.random,
        )
        .await?;
        for expected in ["+OK", "+QUEUED", "+QUEUED", "*2"] {
            assert_eq!(self.read_line().await?, expected);
        }
        let (credit, debit) = (self.read_number().await?, self.read_number().await?);
        self.history().require(credit == -debit, || {
            format!("half a transfer: {credit} and {debit}")
        });
        Ok(credit)
    }

    async fn ask_nifi(&mut self, name: &str, arguments: &[&[u8]]) -> io::Result<()> {
        let request = [
            &(name.len() as u16).to_be_bytes(),
            name.as_bytes(),
            &arguments.concat(),
        ]
        .concat();
        send(&mut self.nifi, &request, &mut self.random).await
    }

    async fn read_blob(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.nifi.read_u32().await? as usize];
        self.nifi.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    async fn read_number(&mut self) -> io::Result<i64> {
        Ok(match self.read_line().await?.split_at(1) {
            ("$", "-1") => 0,
            ("$", _) => self.read_line().await?.parse().unwrap(),
            (_, number) => number.parse().unwrap(),
        })
    }

    async fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.redis.read_line(&mut line).await?;
        let line = line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?;
        let is_refusal = ["-ERR", "-EXECABORT", "-TRYAGAIN"]
            .iter()
            .any(|code| line.starts_with(code));
        if is_refusal {
            Err(io::Error::other(line))
        } else {
            Ok(line.into())
        }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }
}

fn blob(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// In two pieces, cut anywhere, since madsim would deliver it whole.
async fn send(
    stream: &mut BufReader<TcpStream>,
    bytes: &[u8],
    random: &mut Random,
) -> io::Result<()> {
    let (first, second) = bytes.split_at(random.below(bytes.len()));
    for piece in [first, second]
        .into_iter()
        .filter(|piece| !piece.is_empty())
    {
        stream.write_all(piece).await?;
        stream.flush().await?;
    }
    Ok(())
}
