//! Reaching a member's admin port from a command.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper::header::HOST;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::admin::COMMAND_HEADER;
use crate::settings::{Door, values};
use crate::status::Report;
use crate::text::escape;

const PATIENCE: Duration = Duration::from_secs(10);
/// Room for a list of half a million objects.
const BODY_BYTES_MAX: usize = 64 << 20;

#[derive(Args)]
pub struct Remote {
    /// The IP address of the member to ask
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = values::address)]
    host: IpAddr,
    /// Its admin port [default: 8557]
    #[arg(long, value_name = "PORT", env = "LARDER_ADMIN_PORT")]
    admin_port: Option<u16>,
    /// Added to the default port
    #[arg(long, value_name = "N", env = "LARDER_PORT_OFFSET", default_value = "0", value_parser = values::offset)]
    port_offset: u16,
}

impl Remote {
    pub fn report(&self) -> Result<Report> {
        let (_, body) = self.ask(Method::GET, "/status", "status")?;
        let address = self.address()?;
        serde_json::from_slice(&body).map_err(|error| senseless(address, "status", error.into()))
    }

    pub fn fetch<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let (body, address) = (self.demand(Method::GET, path)?, self.address()?);
        serde_json::from_slice(&body).map_err(|error| senseless(address, "answer", error.into()))
    }

    pub fn command(&self, path: &str) -> Result<()> {
        self.demand(Method::POST, path).map(drop)
    }

    /// A refusal is an error, in the member's words.
    fn demand(&self, method: Method, path: &str) -> Result<Bytes> {
        let (code, body) = self.ask(method, path, "answer")?;
        ensure!(code.is_success(), "{}", escape(body.trim_ascii()));
        Ok(body)
    }

    fn address(&self) -> Result<SocketAddr> {
        let default = || Door::Admin.default_port(self.port_offset);
        Ok((self.host, self.admin_port.map_or_else(default, Ok)?).into())
    }

    fn ask(&self, method: Method, path: &str, wanted: &str) -> Result<(StatusCode, Bytes)> {
        let address = self.address()?;
        let request = Request::builder().method(method).uri(path);
        let request = request.header(HOST, address.to_string());
        let request = request.header(COMMAND_HEADER, "1").body(String::new())?;
        let asking = async {
            let stream = TcpStream::connect(address).await;
            let stream = stream.map_err(|error| absent(address, &error))?;
            let answer = exchange(stream, request).await;
            answer.map_err(|error| senseless(address, wanted, error))
        };
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(async { timeout(PATIENCE, asking).await });
        answer.map_err(|_| {
            anyhow!("the member at {address} did not answer in time; see its log, or ask another")
        })?
    }
}

async fn exchange(stream: TcpStream, request: Request<String>) -> Result<(StatusCode, Bytes)> {
    let (mut client, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = client.send_request(request).await?.into_parts();
    let body = Limited::new(body, BODY_BYTES_MAX).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?;
    Ok((head.status, body.to_bytes()))
}

fn absent(address: SocketAddr, error: &io::Error) -> anyhow::Error {
    let remedy = "start one with `larder serve`, or give --host and --admin-port";
    anyhow!("no member answers at {address}: {error}; {remedy}")
}

fn senseless(address: SocketAddr, wanted: &str, error: anyhow::Error) -> anyhow::Error {
    let error = escape(error.to_string().as_bytes());
    anyhow!("{address} sent no {wanted} ({error}); check that it is a member's admin port")
}
