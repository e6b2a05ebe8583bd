//! Weights in blocks of small integers with shared scales, as GGUF files store them.
//!
//! A [`Format`] says only where each bit lies. The ops' definitions, the reader, the writer and the native backend's
//! packing all follow from that, so a new format is one file in `formats/`.

mod codec;
mod fit;
pub(crate) mod formats;

use std::fmt;
use std::hash::{Hash, Hasher};

pub(crate) use codec::{Block, Reader};
pub(crate) use fit::fit;
use half::f16;

use crate::types::{DType, Type};

/// Every block is a multiple of this many weights, and products round their activations in runs of as many.
pub(crate) const SMALLEST: usize = 32;

/// A weight is its code's value times its run's scale, plus its run's minimum.
pub(crate) struct Format {
    pub name: &'static str,
    pub gguf_type: u32,
    /// In a block.
    pub weights: usize,
    pub bytes: usize,
    /// Weights that share a scale.
    pub run: usize,
    /// One for each weight. From each multiple of 16 on, a plane's 16 places are neighbouring bytes or neighbouring bits.
    pub codes: Integers,
    pub scale: Factor,
    pub minimum: Option<Factor>,
}

/// Small integers whose bits lie in one place or more.
pub(crate) struct Integers {
    /// Lowest first.
    pub planes: &'static [Plane],
    pub meaning: Meaning,
}

pub(crate) struct Plane {
    pub bits: usize,
    /// From an integer's index to the byte that has these bits of it, and the lowest of them within that.
    pub place: fn(usize) -> (usize, usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    /// The bits less this.
    Less(i8),
    Negated,
    /// A byte in two's complement.
    Signed,
    Table(&'static [i8; 16]),
}

/// A number for each run: the block's unit, perhaps times an integer of the run's own.
pub(crate) struct Factor {
    pub unit: Unit,
    pub multiples: Option<Integers>,
}

/// A float, with the byte at which it starts.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    F16(usize),
    /// Two to the power of the byte less 128.
    Exponent(usize),
}

impl Format {
    pub fn named(name: &str) -> Option<&'static Format> {
        formats::ALL.iter().copied().find(|format| format.name == name)
    }

    pub fn runs(&self) -> usize {
        self.weights / self.run
    }

    /// Of the blocks of a matrix, if its rows are whole blocks.
    pub fn stored_type(&self, rows: usize, depth: usize) -> Option<Type> {
        depth.is_multiple_of(self.weights).then(|| Type::new(DType::U8, [rows, depth / self.weights * self.bytes]))
    }

    /// What follows a matrix's name in that of its blocks, or of its transpose's.
    pub fn suffix(&self, is_transposed: bool) -> String {
        format!(".{}{}", self.name, if is_transposed { "t" } else { "" })
    }
}

impl Integers {
    pub fn bits(&self) -> usize {
        self.planes.iter().map(|plane| plane.bits).sum()
    }

    #[inline]
    pub fn value(&self, bits: u8) -> i8 {
        match self.meaning {
            Meaning::Less(offset) => bits as i8 - offset,
            Meaning::Negated => -(bits as i8),
            Meaning::Signed => bits as i8,
            Meaning::Table(table) => table[usize::from(bits)],
        }
    }

    /// Of each pattern of bits in turn.
    pub fn values(&self) -> impl Iterator<Item = i8> {
        (0..1u16 << self.bits()).map(|bits| self.value(bits as u8))
    }

    /// The reverse of [`value`](Self::value).
    #[inline]
    pub fn bits_of(&self, value: i8) -> u8 {
        match self.meaning {
            Meaning::Less(offset) => (value + offset) as u8,
            Meaning::Negated => value.unsigned_abs(),
            Meaning::Signed => value as u8,
            Meaning::Table(table) => table.iter().position(|&own| own == value).unwrap_or(0) as u8,
        }
    }
}

impl Factor {
    const fn f16(at: usize) -> Factor {
        Factor { unit: Unit::F16(at), multiples: None }
    }
}

impl Unit {
    /// What these stored bits stand for.
    pub fn value(self, bits: u16) -> f32 {
        match self {
            Unit::F16(_) => f16::from_bits(bits).to_f32(),
            Unit::Exponent(_) => libm::ldexpf(1.0, i32::from(bits) - 128),
        }
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}

impl Eq for Format {}

impl Hash for Format {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
