//! One client's connection: taking its requests, and sending it replies and events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::batch::{self, Batch};
use super::catalog::{Caller, MAP_SERVICE};
use super::errands::{self, Errands};
use super::fault::{Code, Fault};
use super::listeners::{self, Listeners};
use super::session::{Opened, Session};
use super::view::View;
use super::waiting::Waiting;
use super::wire::{Call, Decoder, Message, Request, Unreadable, Uuid};
use super::{Guest, Hazelcast, PREFIX, client, cp, keyed, unsupported};
use crate::connection::{BATCH_REQUESTS_MAX, Connection, Hangup, Input, Stream};
use crate::names::Placement;

const MAP: u8 = 0x01;

/// Room for a name and some labels.
const UNAUTHENTICATED_BYTES_MAX: usize = 4 << 10;
/// Clients ping every five seconds, unless they are stopped in a debugger.
const SILENCE_MAX: Duration = Duration::from_secs(300);

pub struct Conversation<'h, S> {
    pub service: &'h Hazelcast,
    pub connection: Connection<S>,
    pub session: Session,
    /// For what is served alone.
    pub caller: Caller,
    pub listeners: Listeners,
    pub errands: Errands,
    /// As far as the client has been told.
    pub view: Arc<View>,
    /// Who wants to hear of each new one.
    pub view_listener: Option<Call>,
    pub wants_groups: bool,
    id: u64,
    ids_drawn: u64,
    /// Rung when there is something to send that no request of the moment has caused.
    bell: Arc<Notify>,
}

/// What became of a request that no batch would take.
pub enum Alone {
    Served,
    /// A batch now will.
    Prepared,
}

impl<'h, S: Stream> Conversation<'h, S> {
    pub fn new(service: &'h Hazelcast, stream: S) -> Self {
        let (member, bell) = (&service.member, Arc::new(Notify::new()));
        let errands = Errands::new(member.mailbox(bell.clone()));
        let guest = Guest {
            client: None,
            bell: bell.clone(),
        };
        service.guests.lock().insert(errands.id(), guest);
        let view = service.view();
        Self {
            service,
            connection: Connection::new(stream, member.clone()),
            session: Session {
                member: member.clone(),
                client: None,
                me: view.me.uuid,
                maps: Default::default(),
                waiting: Waiting::default(),
                enrolled_at: None,
            },
            caller: service.caller(),
            listeners: Listeners::new(member, &bell, view.is_alone),
            id: errands.id(),
            errands,
            view,
            view_listener: None,
            wants_groups: false,
            ids_drawn: 0,
            bell,
        }
    }

    pub async fn run(&mut self) -> Result<Infallible, Hangup> {
        let (mut decoder, mut input) = (Decoder::new(UNAUTHENTICATED_BYTES_MAX), Input::default());
        let (mut heard_at, mut has_heard) = (Instant::now(), false);
        loop {
            let (mid_request, alarm) = (!input.unserved().is_empty(), self.session.waiting.alarm);
            // The bell goes first, or a client that never pauses would get no events.
            let has_rung = tokio::select! {
                biased;
                () = self.bell.notified() => true,
                received = self.connection.receive(&mut input, mid_request) => {
                    has_heard = true;
                    received.map(|()| false)?
                }
                () = async { sleep_until(alarm.expect("it is set")).await }, if alarm.is_some() => false,
            };
            if has_rung {
                if std::mem::take(&mut has_heard) {
                    heard_at = Instant::now();
                } else if heard_at.elapsed() > SILENCE_MAX {
                    return Err(Hangup::Silent(SILENCE_MAX.as_secs()));
                }
                Box::pin(self.deliver_news()).await?;
                // And the other way round: a bell that never rests must not keep requests out.
                if let Some(received) = self
                    .connection
                    .receive(&mut input, mid_request)
                    .now_or_never()
                {
                    has_heard = true;
                    received?;
                }
            }

            let mut unserved = input.unserved();
            while self.serve_input(&mut decoder, &mut unserved).await? {}
            input.consume(input.unserved().len() - unserved.len());
            if (self.session.waiting.alarm).is_some_and(|alarm| alarm <= Instant::now()) {
                Box::pin(self.retry_waiting()).await?;
            }
            self.connection.send().await?;
            if self.should_send_elsewhere() {
                return Err(Hangup::SentElsewhere);
            }
        }
    }

    /// A client that stayed would never learn that the others have gone on without this member.
    #[inline]
    pub fn should_send_elsewhere(&self) -> bool {
        let member = &self.session.member;
        member.is_cut_off() && !self.view.is_alone && member.options().stale_read_maps.is_empty()
    }

    /// Serves some of `input`, and says whether it may hold more.
    async fn serve_input(
        &mut self,
        decoder: &mut Decoder,
        input: &mut &[u8],
    ) -> Result<bool, Hangup> {
        let mut requests_max = 1;
        if self.session.client.is_some() {
            decoder.bytes_max = self.session.member.options().request_bytes_max();
            requests_max = BATCH_REQUESTS_MAX;
        }
        let mut requests = Vec::with_capacity(requests_max.min(1 + input.len() / 64));
        let ending = loop {
            match decoder.next(input) {
                Ok(Some(Message::Whole(message))) => requests.push(Request::new(message)),
                other => break Some(other),
            }
            if requests.len() == requests_max {
                break None;
            }
        };
        self.serve(&requests, &[]).await?;
        match ending {
            Some(Ok(None)) => return Ok(false),
            Some(Ok(Some(Message::Joined(message)))) => {
                Box::pin(self.serve(&[Request::new(&message)], &[])).await?;
            }
            Some(Err(Unreadable { problem, call })) => {
                let fault = Fault::new(Code::IllegalArgument, problem);
                return Err(self.give_up(call, fault).await);
            }
            _ => {}
        }
        Ok(!input.is_empty())
    }

    /// `waiting_since` has a moment for each request, if they are being tried again.
    pub async fn serve(
        &mut self,
        requests: &[Request<'_>],
        waiting_since: &[Instant],
    ) -> Result<(), Hangup> {
        let mut served = 0;
        while let rest @ [first, ..] = &requests[served..] {
            if cp::serves(first.call) && self.session.client.is_some() {
                self.serve_cp(first);
                served += 1;
                continue;
            }
            let since = waiting_since.get(served..).unwrap_or_default();
            let mut batch = Batch::expecting(rest.len().min(BATCH_REQUESTS_MAX), since);
            _ = rest
                .iter()
                .all(|request| batch.add(request, &mut self.session));
            if batch.len() > 0 {
                served += batch.len();
                self.run_batch(batch).await?;
            } else if let Alone::Served = Box::pin(self.serve_alone(first)).await? {
                served += 1;
            }
        }
        Ok(())
    }

    async fn serve_alone(&mut self, request: &Request<'_>) -> Result<Alone, Hangup> {
        let call = request.call;
        let served = if client::is_authentication(call.method) {
            self.authenticate(request).await?;
            Ok(Alone::Served)
        } else if self.session.client.is_none() {
            let fault = Fault::new(
                Code::Authentication,
                "it made a call before it authenticated",
            );
            return Err(self.give_up(Some(call), fault).await);
        } else if let Some(fault) = unsupported::refusal_of(call) {
            Err(fault)
        } else if listeners::is_about_listening(call.method) {
            self.change_listeners(request)
                .await?
                .map(|()| Alone::Served)
        } else if call.service() == MAP {
            self.serve_map_call(request).await
        } else {
            self.serve_client_call(request)
                .await
                .map(|()| Alone::Served)
        };
        if self.connection.is_output_full() {
            self.connection.send_output().await?;
        }
        Ok(served.unwrap_or_else(|fault| {
            call.fail(&mut self.connection.output, &fault);
            Alone::Served
        }))
    }

    async fn serve_map_call(&mut self, request: &Request<'_>) -> Result<Alone, Fault> {
        let (method, name) = (request.call.method, request.fields.clone().read()?);
        let mut opened = self.open(name).await?;
        if errands::is_errand(method) {
            self.errands
                .start(request, opened.map, self.service.caller())?;
            return Ok(Alone::Served);
        }
        if keyed::is_on_lock(method) {
            opened.locks = Some(self.session.member.locks_of(opened.map)?);
            self.session.maps.insert(name.as_bytes().into(), opened);
        }
        if keyed::takes_lock(method) && !self.session.is_enrolled() {
            self.caller
                .enrol_holder(self.session.client.unwrap_or_default())
                .await?;
            self.session.enrolled_at = Some(Instant::now());
        }
        match batch::takes(method) {
            true => Ok(Alone::Prepared),
            false => Err(unsupported::unknown(request.call)),
        }
    }

    pub async fn open(&mut self, name: &str) -> Result<Opened, Fault> {
        if let Some(&opened) = self.session.maps.get(name.as_bytes()) {
            return Ok(opened);
        }
        self.caller.register(MAP_SERVICE, name).await?;
        self.caller.load_settings().await?;
        let member = &self.session.member;
        let map = member.map(&format!("{PREFIX}{name}"), Placement::Spread)?;
        let opened = Opened {
            map,
            settings: member.settings(map),
            locks: None,
        };
        self.session.maps.insert(name.as_bytes().into(), opened);
        Ok(opened)
    }

    /// For a registration or a transaction.
    pub fn draw_id(&mut self) -> Uuid {
        self.ids_drawn += 1;
        let member = u64::from_le_bytes(*self.session.me.0.first_chunk().expect("it has 16"));
        Uuid::from_halves(member ^ self.id, self.ids_drawn)
    }

    pub fn note_client(&mut self, client: Uuid) {
        self.session.client = Some(client);
        let mut guests = self.service.guests.lock();
        guests.get_mut(&self.id).expect("it is connected").client = Some(client);
    }

    async fn deliver_news(&mut self) -> Result<(), Hangup> {
        let view = self.service.view();
        if !Arc::ptr_eq(&view, &self.view) {
            self.listeners.set_alone(view.is_alone).await;
            self.view = view;
            self.send_view();
        }
        self.deliver_events().await?;
        if self.session.waiting.is_empty() {
            self.listeners.forget_idle_locks();
        }
        for reply in self.errands.take_replies()? {
            self.connection.output.extend(reply.head);
            if let Some(blob) = reply.blob {
                self.connection.output.extend_from_slice(&blob);
            }
            if self.connection.is_output_full() {
                self.connection.send_output().await?;
            }
        }
        Ok(())
    }

    /// Says why, if there is a request to answer.
    pub async fn give_up(&mut self, call: Option<Call>, fault: Fault) -> Hangup {
        if let Some(call) = call {
            call.fail(&mut self.connection.output, &fault);
        }
        let sent = self.connection.send().await;
        sent.err()
            .unwrap_or(Hangup::Malformed(fault.message.into()))
    }
}

impl<S> Drop for Conversation<'_, S> {
    fn drop(&mut self) {
        self.service.guests.lock().remove(&self.id);
    }
}
