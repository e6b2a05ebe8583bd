//! A dim or a type is refused, or what it prints parses back.

#![no_main]

use marline::{Dim, Type};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(dim) = text.parse::<Dim>() {
        assert_eq!(dim.to_string().parse::<Dim>().expect("a printed dim parses"), dim);
    }
    if let Ok(ty) = text.parse::<Type>() {
        assert_eq!(ty.to_string().parse::<Type>().expect("a printed type parses"), ty);
    }
});
