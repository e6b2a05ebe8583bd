//! A table is refused, or gives a value for every cell, whatever its line ends.

#![no_main]

use marline::files::Table;
use marline::{DType, Tensor, Type};

fn read(text: &str) -> Option<[Option<Tensor>; 4]> {
    let table = Table::parse(text).ok()?;
    let columns = Vec::from_iter(0..table.width());
    Some([DType::Bool, DType::I64, DType::F16, DType::F64].map(|dtype| {
        let tensor = table.read(&columns, &Type::new(dtype, ("rows", "columns"))).ok()?;
        assert_eq!(tensor.shape()[1], table.width());
        Some(tensor)
    }))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = text.replace('\r', "");
    assert_eq!(read(&text), read(&text.replace('\n', "\r\n")));
});
