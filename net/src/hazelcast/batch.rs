//! Requests on keys, and messages for topics, which share one hold of the member's lock.

use std::time::Duration;

use larder_engine::Map;
use tokio::time::Instant;

use super::conversation::Conversation;
use super::fault::{Code, Fault};
use super::keyed::{self, Answer, Keyed, OF_MAP};
use super::listeners::{enclose, topic_named};
use super::session::{Opened, Session, place};
use super::wire::{Call, Data, List, Method, Null, Reader, Request, Struct};
use crate::connection::{Hangup, Stream};
use crate::op::{Action, Author, Barrier, Condition, Manner, Op, Outcome, Refusal};

const GET_ALL: Method = 0x0123;
const PUT_ALL: Method = 0x012C;
const PUBLISH: Method = 0x0401;
const PUBLISH_ALL: Method = 0x0404;

/// A batch ends with the request that takes it past this.
const OPS_MAX: usize = 256;
/// What Hazelcast says of a statistic that it does not keep.
const NOT_KEPT: i64 = -1;

pub struct Batch<'a> {
    ops: Vec<Op<'a>>,
    steps: Vec<Step<'a>>,
    /// An op cannot own its bytes, so these take the place of theirs at the last moment.
    messages: Vec<Publication>,
    /// When the requests first met a lock, if they are being tried again.
    waiting_since: &'a [Instant],
    /// It ends with an unlock. Writes that the lock kept out must go before any that follow.
    is_closed: bool,
}

struct Publication {
    op: usize,
    topic: Vec<u8>,
    payload: Vec<u8>,
}

/// One request, whose ops end where the next one's begin.
struct Step<'a> {
    request: &'a Request<'a>,
    ops_end: usize,
    plan: Plan,
}

enum Plan {
    Keyed {
        answer: Answer,
        patience: Option<Duration>,
        map: Map,
    },
    Entries,
    AllDone,
    /// It has been put behind others that wait for its key.
    Queued,
    Failed(Fault),
}

/// Whether a method is served in batches.
#[inline]
pub fn takes(method: Method) -> bool {
    keyed::is_keyed(method) || matches!(method, GET_ALL | PUT_ALL | PUBLISH | PUBLISH_ALL)
}

impl<'a> Batch<'a> {
    /// `waiting_since` has a moment for each request that will be added, or none.
    pub fn expecting(requests: usize, waiting_since: &'a [Instant]) -> Self {
        Self {
            ops: Vec::with_capacity(2 * requests),
            steps: Vec::with_capacity(requests),
            messages: Vec::new(),
            waiting_since,
            is_closed: false,
        }
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Returns false for a request that the batch cannot take, or not yet.
    #[inline]
    pub fn add(&mut self, request: &'a Request<'a>, session: &mut Session) -> bool {
        let ops_before = self.ops.len();
        if self.is_closed || ops_before > OPS_MAX || session.client.is_none() {
            return false;
        }
        let plan = match self.plan(request, session) {
            Ok(Some(plan)) => plan,
            Ok(None) => return false,
            Err(fault) => {
                self.ops.truncate(ops_before);
                Plan::Failed(fault)
            }
        };
        self.steps.push(Step {
            request,
            ops_end: self.ops.len(),
            plan,
        });
        true
    }

    #[inline]
    fn plan(
        &mut self,
        request: &Request<'a>,
        session: &mut Session,
    ) -> Result<Option<Plan>, Fault> {
        let (method, mut fields) = (request.call.method, request.fields.clone());
        if matches!(method, PUBLISH | PUBLISH_ALL) {
            return self.plan_messages(method, &mut fields, session).map(Some);
        }
        if !takes(method) {
            return Ok(None);
        }
        let Some(opened) = session.maps.get(fields.read::<&[u8]>()?) else {
            return Ok(None);
        };
        if matches!(method, GET_ALL | PUT_ALL) {
            return self
                .plan_many(method, &mut fields, opened, session)
                .map(Some);
        }

        let target = match (keyed::is_on_lock(method), opened.locks) {
            (false, _) => opened.map,
            (true, _) if keyed::takes_lock(method) && !session.is_enrolled() => return Ok(None),
            (true, Some(locks)) => locks,
            (true, None) => return Ok(None),
        };
        let key: Data = fields.read()?;
        let Keyed {
            action,
            author,
            answer,
            patience,
        } = Keyed::read(method, &mut fields, opened, session)?;
        if let Action::Put { value, .. } = &action {
            check_value(value.len(), session)?;
        }
        let map = opened.map;
        let since = self.waiting_since.get(self.steps.len()).copied();
        if session.waiting.join_queue(key, request, since) {
            return Ok(Some(Plan::Queued));
        }
        if keyed::takes_lock(method) {
            // An entry whose time is up must go now, or the lock would keep it.
            self.ops.push(Op::Key(place(map, key), Action::Peek));
        }
        self.is_closed = keyed::frees_lock(method);
        if let Some(author) = author {
            self.ops.push(Op::By(author));
        }
        self.ops.push(Op::Key(place(target, key), action));
        Ok(Some(Plan::Keyed {
            answer,
            patience,
            map,
        }))
    }

    /// As in Hazelcast, no lock holds these up.
    fn plan_many(
        &mut self,
        method: Method,
        fields: &mut Reader<'a>,
        opened: &Opened,
        session: &Session,
    ) -> Result<Plan, Fault> {
        if method == GET_ALL {
            let gets = fields.read::<Vec<Data>>()?.into_iter();
            (self.ops).extend(gets.map(|key| Op::Key(place(opened.map, key), Action::Get)));
            return Ok(Plan::Entries);
        }
        let lifetime = opened.lifetime(OF_MAP, OF_MAP, &session.member);
        let (entries, looks_first): (Vec<(Data, Data)>, bool) = fields.read()?;
        for (key, Data(value)) in entries {
            if !looks_first {
                let (barred_by, manner) = (Barrier::Nothing, Manner::Blind);
                self.ops.push(Op::By(Author { barred_by, manner }));
            }
            check_value(value.len(), session)?;
            let put = Action::Put {
                value: value.into(),
                when: Condition::Always,
                lifetime,
                fetch: false,
            };
            self.ops.push(Op::Key(place(opened.map, key), put));
        }
        Ok(Plan::AllDone)
    }

    fn plan_messages(
        &mut self,
        method: Method,
        fields: &mut Reader,
        session: &Session,
    ) -> Result<Plan, Fault> {
        let topic = topic_named(fields.read()?)?;
        let messages = match method {
            PUBLISH => vec![fields.read()?],
            _ => fields.read::<Vec<Data>>()?,
        };
        for Data(message) in &messages {
            check_value(message.len(), session)?;
        }
        for message in messages {
            self.messages.push(Publication {
                op: self.ops.len(),
                topic: topic.clone(),
                payload: enclose(message, session.member.now(), session.me),
            });
            self.ops.push(Op::Group { len: 0 });
        }
        Ok(Plan::AllDone)
    }
}

#[inline]
fn check_value(bytes: usize, session: &Session) -> Result<(), Refusal> {
    Refusal::check_size("a value", bytes, session.member.options().value_bytes_max)
}

impl<S: Stream> Conversation<'_, S> {
    pub(super) async fn run_batch(&mut self, batch: Batch<'_>) -> Result<(), Hangup> {
        let mut ops = batch.ops;
        for Publication { op, topic, payload } in &batch.messages {
            ops[*op] = Op::Publish { topic, payload };
        }
        self.connection.execute(&ops).await;

        let mut first = 0;
        for (number, step) in batch.steps.iter().enumerate() {
            let (call, own) = (step.request.call, first..step.ops_end);
            first = own.end;
            let answered = match step.plan {
                Plan::Keyed {
                    answer,
                    patience,
                    map,
                } => {
                    let (op, outcomes) = (own.end - 1, &self.connection.outcomes.list);
                    let key = Data(ops[op].key().expect("it is keyed").bytes());
                    if keyed::frees_lock(call.method) {
                        self.session.waiting.wake(Some(key.0));
                    }
                    if is_barred(&outcomes[op], answer) {
                        let since = batch.waiting_since.get(number).copied();
                        self.wait_for_lock(step.request, map, key, since, patience)
                    } else if answer == Answer::Value {
                        self.answer_with_value(call, op).await?
                    } else if answer == Answer::EntryView {
                        Box::pin(self.answer_with_view(call, key, op)).await
                    } else {
                        self.answer(call, answer, op)
                    }
                }
                Plan::Entries => Box::pin(self.answer_with_entries(call, &ops, own)).await,
                Plan::AllDone => self.answer_for_all(call, own),
                Plan::Queued => Ok(()),
                Plan::Failed(ref fault) => Err(fault.clone()),
            };
            if let Err(fault) = answered {
                call.fail(&mut self.connection.output, &fault);
            }
            if self.connection.is_output_full() {
                self.connection.send_output().await?;
            }
        }
        Ok(())
    }

    #[inline]
    fn answer(&mut self, call: Call, answer: Answer, op: usize) -> Result<(), Fault> {
        let report = match self.connection.outcomes.list[op].report() {
            // Its reference id makes it safe for the client to send again.
            Err(Refusal::Unknown) if answer == Answer::Locked => {
                return Err(Fault::new(Code::TargetDisconnected, Refusal::Unknown));
            }
            other => other?,
        };
        let out = &mut self.connection.output;
        match answer {
            Answer::Applied | Answer::Locked => call.reply(out, report.applied),
            Answer::Found => call.reply(out, report.found.is_some()),
            Answer::Unlocked if !report.applied => {
                let message = "this thread does not hold the key's lock; its lease may have ended";
                return Err(Fault::new(Code::IllegalMonitorState, message));
            }
            _ => call.reply(out, ()),
        }
        Ok(())
    }

    #[inline]
    async fn answer_with_value(
        &mut self,
        call: Call,
        op: usize,
    ) -> Result<Result<(), Fault>, Hangup> {
        let head = |out: &mut Vec<u8>, bytes| call.reply_before_blob(out, bytes);
        let put = self.connection.put_value(op, head).await?;
        let has_written =
            || (self.connection.outcomes.list[op].report()).is_ok_and(|it| it.applied);
        match put {
            Ok(true) => {}
            Ok(false) => call.reply(&mut self.connection.output, Null),
            Err(refusal) if has_written() => {
                let message = format!("the write was made, but the old value is lost: {refusal}");
                return Ok(Err(Fault::new(Code::Indeterminate, message)));
            }
            Err(refusal) => return Ok(Err(refusal.into())),
        }
        Ok(Ok(()))
    }

    async fn answer_with_view(
        &mut self,
        call: Call,
        key: Data<'_>,
        op: usize,
    ) -> Result<(), Fault> {
        let value = self.connection.value(op).await?;
        let report = self.connection.outcomes.list[op].report()?;
        let Some((value, found)) = value.zip(report.found) else {
            call.reply(&mut self.connection.output, (Null, 0_i64));
            return Ok(());
        };
        let (now, idleness) = (self.session.member.now().0, report.idleness.as_deref());
        let or_never = |millis: Option<u64>| millis.map_or(i64::MAX, |it| it as i64);
        let ttl = or_never(found.expires_at.map(|at| at.0.saturating_sub(now)));
        let max_idle = or_never(idleness.map(|it| it.max.as_millis() as u64));
        let expires_at = or_never(
            idleness
                .map(|it| it.deadline)
                .or(found.expires_at)
                .map(|at| at.0),
        );
        let (cost, version) = ((key.0.len() + value.len()) as i64, found.revision.0 as i64);
        let history = (NOT_KEPT, expires_at, NOT_KEPT, NOT_KEPT, NOT_KEPT, NOT_KEPT);
        let view = Struct((key, Data(&value), cost, history, version, ttl, max_idle));
        call.reply(&mut self.connection.output, (view, max_idle));
        Ok(())
    }

    async fn answer_with_entries(
        &mut self,
        call: Call,
        ops: &[Op<'_>],
        own: std::ops::Range<usize>,
    ) -> Result<(), Fault> {
        let mut entries = List::default();
        for op in own {
            if let Some((key, value)) = ops[op].key().zip(self.connection.value(op).await?) {
                entries.push((Data(key.bytes()), Data(&value)));
                self.caller.check_reply(&entries)?;
            }
        }
        call.reply(&mut self.connection.output, entries);
        Ok(())
    }

    fn answer_for_all(&mut self, call: Call, own: std::ops::Range<usize>) -> Result<(), Fault> {
        let outcomes = &self.connection.outcomes.list[own];
        if let Some(refusal) = outcomes.iter().find_map(Outcome::refusal) {
            let had_no_effect = |it: &Outcome| it.refusal().is_some_and(Refusal::is_certain);
            return Err(match outcomes.iter().all(had_no_effect) {
                true => refusal.clone().into(),
                false => Fault::from(refusal.clone()).in_part(),
            });
        }
        call.reply(&mut self.connection.output, ());
        Ok(())
    }
}

/// Whether another's lock was in the way.
#[inline]
fn is_barred(outcome: &Outcome, answer: Answer) -> bool {
    match outcome {
        Outcome::Key(report) => answer == Answer::Locked && !report.applied,
        other => matches!(other, Outcome::Skipped),
    }
}
