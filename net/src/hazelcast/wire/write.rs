//! Writing the fields of a reply or an event.

use super::{BEGIN, Data, END, FINAL, FRAME_HEADER_BYTES, NULL, Packed, Struct, Uuid};

/// A field writes itself in one of two passes, and a tuple in both.
pub trait Write {
    const HAS_FIXED: bool = false;

    #[inline]
    fn write_fixed(&self, _out: &mut Vec<u8>) {}

    #[inline]
    fn write_frames(&self, _writer: &mut Writer) {}
}

pub struct Writer<'o> {
    out: &'o mut Vec<u8>,
    /// Where the latest frame starts.
    last: usize,
}

/// A list whose items are written as they are found.
#[derive(Default)]
pub struct List(Vec<u8>);

pub struct Null;

impl<'o> Writer<'o> {
    #[inline]
    pub(super) fn new(out: &'o mut Vec<u8>) -> Self {
        let last = out.len();
        Self { out, last }
    }

    /// A message's first frame, and those that follow it.
    #[inline]
    pub(super) fn fields(mut self, flags: u16, fields: &impl Write) -> Self {
        self.frame_of(flags, |out| fields.write_fixed(out));
        fields.write_frames(&mut self);
        self
    }

    #[inline]
    pub(super) fn finish(self) {
        self.out[self.last + FRAME_HEADER_BYTES - 1] |= FINAL.to_le_bytes()[1];
    }

    #[inline]
    pub(super) fn frame_header(&mut self, flags: u16, content_bytes: usize) {
        self.last = self.out.len();
        let length = (FRAME_HEADER_BYTES + content_bytes) as u64;
        let header = (u64::from(flags) << 32 | length).to_le_bytes();
        self.out.extend_from_slice(&header[..FRAME_HEADER_BYTES]);
    }

    #[inline]
    fn frame_of(&mut self, flags: u16, content: impl FnOnce(&mut Vec<u8>)) {
        self.frame_header(flags, 0);
        content(self.out);
        let length = (self.out.len() - self.last) as u32;
        self.out[self.last..][..4].copy_from_slice(&length.to_le_bytes());
    }

    fn enclose(&mut self, inner: impl FnOnce(&mut Self)) {
        self.frame_header(BEGIN, 0);
        inner(self);
        self.frame_header(END, 0);
    }
}

impl List {
    pub fn push(&mut self, item: impl Write) {
        item.write_frames(&mut Writer::new(&mut self.0));
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

macro_rules! write_fixed {
    ($($type:ty: $value:pat => $bytes:expr;)*) => {$(
        impl Write for $type {
            const HAS_FIXED: bool = true;

            #[inline]
            fn write_fixed(&self, out: &mut Vec<u8>) {
                let $value = *self;
                out.extend_from_slice(&$bytes);
            }
        }
    )*};
}

write_fixed! {
    u8: byte => [byte];
    bool: truth => [u8::from(truth)];
    i32: number => number.to_le_bytes();
    i64: number => number.to_le_bytes();
}

impl Write for Uuid {
    const HAS_FIXED: bool = true;

    fn write_fixed(&self, out: &mut Vec<u8>) {
        let is_null = false;
        is_null.write_fixed(out);
        out.extend_from_slice(&self.0);
    }
}

impl Write for () {}

impl Write for Null {
    fn write_frames(&self, writer: &mut Writer) {
        writer.frame_header(NULL, 0);
    }
}

impl Write for Data<'_> {
    fn write_frames(&self, writer: &mut Writer) {
        writer.frame_of(0, |out| out.extend_from_slice(self.0));
    }
}

impl Write for str {
    fn write_frames(&self, writer: &mut Writer) {
        Data(self.as_bytes()).write_frames(writer);
    }
}

impl Write for List {
    fn write_frames(&self, writer: &mut Writer) {
        writer.enclose(|writer| writer.out.extend_from_slice(&self.0));
    }
}

impl<T: Write + ?Sized> Write for &T {
    const HAS_FIXED: bool = T::HAS_FIXED;

    #[inline]
    fn write_fixed(&self, out: &mut Vec<u8>) {
        T::write_fixed(self, out);
    }

    #[inline]
    fn write_frames(&self, writer: &mut Writer) {
        T::write_frames(self, writer);
    }
}

impl<T: Write> Write for Option<T> {
    fn write_frames(&self, writer: &mut Writer) {
        match self {
            Some(field) => field.write_frames(writer),
            None => Null.write_frames(writer),
        }
    }
}

impl<T: Write> Write for Vec<T> {
    fn write_frames(&self, writer: &mut Writer) {
        writer.enclose(|writer| self.iter().for_each(|item| item.write_frames(writer)));
    }
}

impl<T: Write> Write for Packed<T> {
    fn write_frames(&self, writer: &mut Writer) {
        writer.frame_of(0, |out| self.0.iter().for_each(|it| it.write_fixed(out)));
    }
}

impl<T: Write> Write for Struct<T> {
    fn write_frames(&self, writer: &mut Writer) {
        writer.enclose(|writer| {
            if T::HAS_FIXED {
                writer.frame_of(0, |out| self.0.write_fixed(out));
            }
            self.0.write_frames(writer);
        });
    }
}

macro_rules! write_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[expect(non_snake_case, reason = "each field is named for its type")]
        impl<$first: Write, $($rest: Write),*> Write for ($first, $($rest),*) {
            const HAS_FIXED: bool = $first::HAS_FIXED $(|| $rest::HAS_FIXED)*;

            #[inline]
            fn write_fixed(&self, out: &mut Vec<u8>) {
                let ($first, $($rest),*) = self;
                $first.write_fixed(out);
                $($rest.write_fixed(out);)*
            }

            #[inline]
            fn write_frames(&self, writer: &mut Writer) {
                let ($first, $($rest),*) = self;
                $first.write_frames(writer);
                $($rest.write_frames(writer);)*
            }
        }
        write_tuples!($($rest)*);
    };
}

write_tuples!(A B C D E F G H);
