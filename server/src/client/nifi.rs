//! Just enough of a NiFi map client for the command line. It works with NiFi's own server too.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const HANDSHAKE: &[u8] = b"NiFi\0\0\0\x03";
const ACCEPTED: u8 = 0x14;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(HANDSHAKE)?;
        let mut client = Self(BufReader::new(stream));
        match client.array()? {
            [ACCEPTED] => Ok(client),
            _ => Err(io::Error::other(
                "that is not a port for NiFi's map protocol",
            )),
        }
    }

    /// Fetches, since the reply to a plain `get` cannot tell absent from empty.
    pub fn get(&mut self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.request("fetch", &[key])?;
        let (revision, value) = (i64::from_be_bytes(self.array()?), self.blob()?);
        Ok((revision >= 0).then_some(value))
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> io::Result<bool> {
        self.request("put", &[key, value])?;
        Ok(self.array()? != [0])
    }

    pub fn remove(&mut self, key: &[u8]) -> io::Result<bool> {
        self.request("remove", &[key])?;
        Ok(self.array()? != [0])
    }

    pub fn keys(&mut self) -> io::Result<Vec<Vec<u8>>> {
        self.request("keySet", &[])?;
        (0..u32::from_be_bytes(self.array()?))
            .map(|_| self.blob())
            .collect()
    }

    fn request(&mut self, name: &str, blobs: &[&[u8]]) -> io::Result<()> {
        let mut request = [&(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
        for blob in blobs {
            request.extend(
                i32::try_from(blob.len())
                    .map_err(io::Error::other)?
                    .to_be_bytes(),
            );
            request.extend_from_slice(blob);
        }
        self.0.get_mut().write_all(&request)
    }

    fn array<const LEN: usize>(&mut self) -> io::Result<[u8; LEN]> {
        let mut bytes = [0; LEN];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn blob(&mut self) -> io::Result<Vec<u8>> {
        let (len, mut bytes) = (u32::from_be_bytes(self.array()?), Vec::new());
        let read = (&mut self.0).take(len.into()).read_to_end(&mut bytes)?;
        if read < len as usize {
            Err(ErrorKind::UnexpectedEof.into())
        } else {
            Ok(bytes)
        }
    }
}
