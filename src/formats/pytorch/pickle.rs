//! Python's pickles, read as data.
//!
//! A pickle is a program for a stack machine, and Python makes the calls that it asks for. Here a call is only noted,
//! as an object like any other. Objects lie in one list and name each other by index, so nothing recurses.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use crate::error::{Error, Result, bail, ensure, error};
use crate::limits;

/// A checkpoint has about thirty instructions for each tensor.
const MOST_INSTRUCTIONS: usize = 8_000_000;

pub(super) type Id = usize;

pub(super) enum Object {
    Int(i64),
    Bool(bool),
    Text(String),
    /// A tuple or a list.
    Sequence(Vec<Id>),
    /// A dict or an `OrderedDict`: each key, then its value.
    Dict(Vec<Id>),
    /// Something in a Python module, such as `torch.FloatStorage`.
    Global(String),
    Call {
        function: Id,
        arguments: Id,
    },
    /// A reference to data outside the pickle.
    Persistent(Id),
    /// `None`, a float, bytes or a huge integer.
    Other,
}

pub(super) struct Pickle {
    objects: Vec<Object>,
    pub root: Id,
}

fn malformed() -> Error {
    error!(Format, "its pickle is malformed")
}

fn cut_short(_: std::io::Error) -> Error {
    error!(Format, "its pickle ends too soon; is the file cut short?")
}

impl Pickle {
    /// Reads to the end of one pickle, and no further.
    pub fn read(input: &mut dyn BufRead) -> Result<Pickle> {
        let mut machine = Machine {
            input: input.take(limits::HEADER_BYTES),
            objects: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        for _ in 0..MOST_INSTRUCTIONS {
            match machine.bytes()? {
                [b'.'] => return Ok(Pickle { root: machine.pop()?, objects: machine.objects }),
                [code] => machine.follow(code)?,
            }
        }
        bail!(Limit, "its pickle has more instructions than the limit of {MOST_INSTRUCTIONS}")
    }

    pub fn get(&self, id: Id) -> &Object {
        &self.objects[id]
    }

    /// All that it names in Python's modules.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        (0..self.objects.len()).filter_map(|id| self.global(id))
    }

    pub fn global(&self, id: Id) -> Option<&str> {
        if let Object::Global(name) = self.get(id) { Some(name) } else { None }
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Object::Text(text) = self.get(id) { Some(text) } else { None }
    }

    pub fn count(&self, id: Id) -> Option<usize> {
        if let Object::Int(number) = *self.get(id) { number.try_into().ok() } else { None }
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Object::Sequence(items) = self.get(id) { Some(items) } else { None }
    }

    /// The function's name, and the arguments.
    pub fn call(&self, id: Id) -> Option<(&str, &[Id])> {
        let Object::Call { function, arguments } = *self.get(id) else { return None };
        self.global(function).zip(self.sequence(arguments))
    }
}

struct Machine<'a> {
    input: std::io::Take<&'a mut dyn BufRead>,
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Machine<'_> {
    /// One instruction of protocols 2 to 5, each beside its name in Python's `pickletools`.
    fn follow(&mut self, code: u8) -> Result<()> {
        match code {
            0x80 => _ = self.number(1)?,               // PROTO
            0x95 => _ = self.number(8)?,               // FRAME
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'b' => _ = self.pop()?,                   // BUILD, which sets attributes that no tensor needs
            b'q' => self.remember(Some(1))?,           // BINPUT
            b'r' => self.remember(Some(4))?,           // LONG_BINPUT
            0x94 => self.remember(None)?,              // MEMOIZE
            b'h' => self.recall(1)?,                   // BINGET
            b'j' => self.recall(4)?,                   // LONG_BINGET
            b'a' => self.extend(Some(1))?,             // APPEND
            b's' => self.extend(Some(2))?,             // SETITEM
            b'e' | b'u' => self.extend(None)?,         // APPENDS, SETITEMS
            _ => {
                let object = self.make(code)?;
                self.stack.push(self.objects.len());
                self.objects.push(object);
            }
        }
        Ok(())
    }

    /// The instructions that push a new object.
    fn make(&mut self, code: u8) -> Result<Object> {
        Ok(match code {
            b'N' => Object::Other,                                         // NONE
            b'G' => self.number(8).map(|_| Object::Other)?,                // BINFLOAT
            b'C' => self.counted(1).map(|_| Object::Other)?,               // SHORT_BINBYTES
            b'B' => self.counted(4).map(|_| Object::Other)?,               // BINBYTES
            0x88 | 0x89 => Object::Bool(code == 0x88),                     // NEWTRUE, NEWFALSE
            b'K' => Object::Int(self.number(1)? as i64),                   // BININT1
            b'M' => Object::Int(self.number(2)? as i64),                   // BININT2
            b'J' => Object::Int(i32::from_le_bytes(self.bytes()?).into()), // BININT
            0x8a => long(&self.counted(1)?),                               // LONG1
            b'U' | 0x8c => self.text(1)?,                                  // SHORT_BINSTRING, SHORT_BINUNICODE
            b'T' | b'X' => self.text(4)?,                                  // BINSTRING, BINUNICODE
            b')' | b']' => Object::Sequence(Vec::new()),                   // EMPTY_TUPLE, EMPTY_LIST
            b't' => Object::Sequence(self.take(None)?),                    // TUPLE
            b'}' => Object::Dict(Vec::new()),                              // EMPTY_DICT
            b'Q' => Object::Persistent(self.pop()?),                       // BINPERSID
            b'R' | 0x81 => self.call()?,                                   // REDUCE, NEWOBJ
            // TUPLE1 to TUPLE3
            0x85..=0x87 => Object::Sequence(self.take(Some(usize::from(code - 0x84)))?),
            // GLOBAL
            b'c' => Object::Global(format!("{}.{}", self.line()?, self.line()?)),
            // STACK_GLOBAL
            0x93 => {
                let name = self.pop()?;
                let module = self.pop()?;
                match (&self.objects[module], &self.objects[name]) {
                    (Object::Text(module), Object::Text(name)) => Object::Global(format!("{module:.60}.{name:.60}")),
                    _ => return Err(malformed()),
                }
            }
            _ => bail!(Format, "its pickle has the instruction {code:#04x}, which no file of plain tensors has"),
        })
    }

    fn call(&mut self) -> Result<Object> {
        let arguments = self.pop()?;
        let function = self.pop()?;
        let is_dict = matches!(&self.objects[function], Object::Global(name) if name == "collections.OrderedDict");
        Ok(if is_dict { Object::Dict(Vec::new()) } else { Object::Call { function, arguments } })
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    /// So many objects off the stack, or all since the last mark.
    fn take(&mut self, count: Option<usize>) -> Result<Vec<Id>> {
        let start = match count {
            Some(count) => self.stack.len().checked_sub(count),
            None => self.marks.pop().filter(|&mark| mark <= self.stack.len()),
        };
        Ok(self.stack.split_off(start.ok_or_else(malformed)?))
    }

    /// Moves objects into the list or dict below them.
    fn extend(&mut self, count: Option<usize>) -> Result<()> {
        let new = self.take(count)?;
        let target = self.top()?;
        if let Object::Sequence(items) | Object::Dict(items) = &mut self.objects[target] {
            items.extend(new);
        }
        Ok(())
    }

    /// Under a number of this many bytes, or else the next one.
    fn remember(&mut self, width: Option<usize>) -> Result<()> {
        let key = match width {
            Some(width) => self.number(width)?,
            None => self.memo.len() as u64,
        };
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn recall(&mut self, width: usize) -> Result<()> {
        let key = self.number(width)?;
        self.stack.push(*self.memo.get(&key).ok_or_else(malformed)?);
        Ok(())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map_err(cut_short)?;
        Ok(bytes)
    }

    fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..width]).map_err(cut_short)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Bytes that follow their count, which has this width.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>> {
        let count = self.number(width)?;
        let mut bytes = Vec::new();
        self.input.by_ref().take(count).read_to_end(&mut bytes).map_err(cut_short)?;
        ensure!(bytes.len() as u64 == count, Format, "its pickle promises {count} bytes, but {} follow", bytes.len());
        Ok(bytes)
    }

    fn text(&mut self, width: usize) -> Result<Object> {
        Ok(Object::Text(String::from_utf8_lossy(&self.counted(width)?).into_owned()))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.input.by_ref().take(256).read_line(&mut line).map_err(|_| malformed())?;
        line.strip_suffix('\n').map(String::from).ok_or_else(malformed)
    }
}

/// An integer in two's complement, lowest byte first.
fn long(bytes: &[u8]) -> Object {
    let mut all = [if bytes.last().is_some_and(|&top| top >= 0x80) { 0xff } else { 0 }; 8];
    let Some(low) = all.get_mut(..bytes.len()) else { return Object::Other };
    low.copy_from_slice(bytes);
    Object::Int(i64::from_le_bytes(all))
}
