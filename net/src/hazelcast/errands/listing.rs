//! Reading a whole map: listings, queries, pages, aggregations, projections and iterators.

use larder_engine::{Cursor, Map};

use super::selection::{Pair, Selection, choose, examine};
use crate::hazelcast::catalog::Caller;
use crate::hazelcast::fault::{Code, Fault};
use crate::hazelcast::query::{Aggregator, Pager, PagingRequest, Predicate, Projection};
use crate::hazelcast::wire::{Call, Data, List, Method, Packed, Reader, Request, Struct};

const CONTAINS_VALUE: Method = 0x0107;
const KEYS: Method = 0x0122;
const VALUES: Method = 0x0124;
const ENTRIES: Method = 0x0125;
const KEYS_WHERE: Method = 0x0126;
const VALUES_WHERE: Method = 0x0127;
const ENTRIES_WHERE: Method = 0x0128;
const PAGE_OF_KEYS: Method = 0x0134;
const PAGE_OF_VALUES: Method = 0x0135;
const PAGE_OF_ENTRIES: Method = 0x0136;
const FETCH_KEYS: Method = 0x0137;
const FETCH_ENTRIES: Method = 0x0138;
const AGGREGATE: Method = 0x0139;
const AGGREGATE_WHERE: Method = 0x013A;
const PROJECT: Method = 0x013B;
const PROJECT_WHERE: Method = 0x013C;
const FETCH_ROWS: Method = 0x0140;

/// An iterator that asks for more gets this many.
const FETCHED_ENTRIES_MAX: i32 = 4096;
/// An iterator's place is a pair of numbers. After this one comes the hash that it has reached.
const UNDER_WAY: i32 = 0;
const FINISHED: (i32, i32) = (-1, -1);

/// What a list has of each entry.
enum Item {
    Key,
    Value,
    Entry,
    Row(Projection),
}

pub fn serves(method: Method) -> bool {
    matches!(
        method,
        CONTAINS_VALUE | KEYS | VALUES..=ENTRIES_WHERE | PAGE_OF_KEYS..=PROJECT_WHERE | FETCH_ROWS
    )
}

/// `fields` are those after the map's name.
pub async fn serve(
    request: &Request<'_>,
    mut fields: Reader<'_>,
    map: Map,
    caller: &mut Caller,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let call = request.call;
    match call.method {
        CONTAINS_VALUE => call.reply(out, contains(fields.read()?, map, caller).await?),
        AGGREGATE | AGGREGATE_WHERE => {
            let (Data(aggregator), predicate) = fields.read()?;
            let (mut total, selection) = (
                Aggregator::parse(aggregator)?,
                Selection::new(map, predicate)?,
            );
            selection.for_each(caller, |entry| total.add(entry)).await?;
            call.reply(out, total.finish()?.as_deref().map(Data));
        }
        PAGE_OF_KEYS..=PAGE_OF_ENTRIES => page(call, fields, map, caller, out).await?,
        FETCH_KEYS | FETCH_ENTRIES | FETCH_ROWS => fetch(request, fields, map, caller, out).await?,
        method => {
            let item = Item::read(method, &mut fields)?;
            let mut selection = match method {
                KEYS => Selection::of_all_keys(map),
                _ => Selection::new(map, fields.read()?)?,
            };
            let mut list = List::default();
            while let Some(pairs) = selection.next(caller).await? {
                item.add_all(&pairs, &mut list, caller).await?;
            }
            call.reply(out, list);
        }
    }
    Ok(())
}

async fn contains(Data(wanted): Data<'_>, map: Map, caller: &mut Caller) -> Result<bool, Fault> {
    let mut selection = Selection::new(map, None)?;
    while let Some(pairs) = selection.next(caller).await? {
        if pairs.iter().any(|(_, value)| value == wanted) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn page(
    call: Call,
    mut fields: Reader<'_>,
    map: Map,
    caller: &mut Caller,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    type Anchors<'a> = Struct<(Packed<i32>, Vec<(Data<'a>, Data<'a>)>)>;
    type Keys<'a> = (Option<Data<'a>>, Option<Vec<Data<'a>>>);
    type Holder<'a> = (
        Anchors<'a>,
        Option<Data<'a>>,
        Option<Data<'a>>,
        i32,
        i32,
        u8,
        Keys<'a>,
    );
    let Struct((anchors, predicate, comparator, page_size, page, iteration_type, (key, keys))) =
        fields.read::<Struct<Holder>>()?;
    let Struct((Packed(pages), anchors)) = anchors;
    let anchors = std::iter::zip(pages, anchors);
    let mut pager = Pager::new(PagingRequest {
        page,
        page_size,
        iteration_type,
        anchors: Vec::from_iter(
            anchors.map(|(page, (key, value))| (page, key.0.into(), value.0.into())),
        ),
        comparator: comparator.map(|it| it.0),
    })?;
    let keys = keys.unwrap_or_else(|| Vec::from_iter(key));
    let predicate = predicate.map(|Data(it)| Predicate::parse(it)).transpose()?;
    let selection = Selection::near(map, predicate, &keys)?;
    selection.for_each(caller, |entry| pager.add(entry)).await?;

    let (found, mut list) = (pager.finish(), List::default());
    let item = Item::read(call.method, &mut fields)?;
    item.add_all(&found.entries, &mut list, caller).await?;
    let anchors =
        (found.anchors.iter()).map(|(page, key, value)| (*page, (Data(key), Data(value))));
    let (pages, anchors): (Vec<_>, Vec<_>) = anchors.unzip();
    call.reply(out, (list, Struct((Packed(pages), anchors))));
    Ok(())
}

/// The next entries of one partition. An empty list would end the iteration, so it reads on.
async fn fetch(
    request: &Request<'_>,
    mut fields: Reader<'_>,
    map: Map,
    caller: &mut Caller,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let call = request.call;
    let partition = u16::try_from(request.partition).ok();
    let Some(partition) = partition.filter(|&it| it < map.partitions()) else {
        let message = format!("there is no partition {}", request.partition);
        return Err(Fault::new(Code::IllegalArgument, message));
    };
    let (Packed::<(i32, i32)>(place), limit): (_, i32) = fields.read()?;
    let item = Item::read(call.method, &mut fields)?;
    let predicate = fields.read::<Option<Data>>()?;
    let predicate = predicate.map(|Data(it)| Predicate::parse(it)).transpose()?;

    let start = Cursor::start_of(partition);
    let mut next = match place.last() {
        Some(&(UNDER_WAY, hash)) => Some(Cursor(start.0 | u64::from(hash as u32))),
        Some(&(..0, _)) => None,
        _ => Some(start),
    };
    let (limit, mut list) = (
        limit.clamp(1, FETCHED_ENTRIES_MAX) as usize,
        List::default(),
    );
    while let (Some(cursor), 0) = (next, list.bytes()) {
        let (part, values) = (map.only(partition), call.method != FETCH_KEYS);
        for page in caller.pages(&[(part, cursor)], limit, values).await? {
            next = page.next;
            let pairs = choose(page, predicate.as_ref(), caller).await?;
            item.add_all(&pairs, &mut list, caller).await?;
        }
        tokio::task::yield_now().await;
    }
    let place = Packed(vec![next.map_or(FINISHED, |it| (UNDER_WAY, it.0 as i32))]);
    match call.method {
        FETCH_ROWS => call.reply(out, (list, place)),
        _ => call.reply(out, (place, list)),
    }
    Ok(())
}

impl Item {
    fn read(method: Method, fields: &mut Reader) -> Result<Self, Fault> {
        Ok(match method {
            KEYS | KEYS_WHERE | PAGE_OF_KEYS | FETCH_KEYS => Self::Key,
            VALUES | VALUES_WHERE | PAGE_OF_VALUES => Self::Value,
            ENTRIES | ENTRIES_WHERE | PAGE_OF_ENTRIES | FETCH_ENTRIES => Self::Entry,
            PROJECT | PROJECT_WHERE | FETCH_ROWS => Self::Row(Projection::parse(fields.read()?)?),
            _ => unreachable!("the method has no list"),
        })
    }

    async fn add_all(
        &self,
        pairs: &[Pair],
        list: &mut List,
        caller: &mut Caller,
    ) -> Result<(), Fault> {
        for pair @ (key, value) in pairs {
            match self {
                Self::Key => list.push(Data(key)),
                Self::Value => list.push(Data(value)),
                Self::Entry => list.push((Data(key), Data(value))),
                Self::Row(projection) => {
                    let row = examine(pair, caller, |entry| projection.project(entry)).await?;
                    list.push(row.as_deref().map(Data));
                }
            }
            caller.check_reply(list)?;
        }
        Ok(())
    }
}
