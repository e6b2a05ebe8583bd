//! A table is refused, or gives a value for every cell whatever the dtype and line ends.

#![no_main]

use marline::files::Table;
use marline::{DType, Result, Tensor, Type};

fn read(text: &str, dtype: DType) -> Result<Tensor> {
    let table = Table::parse(text)?;
    let tensor = table.read(&Vec::from_iter(0..table.width()), &Type::new(dtype, ("rows", "columns")))?;
    assert_eq!(tensor.shape()[1], table.width());
    Ok(tensor)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = text.replace('\r', "");
    for dtype in [DType::Bool, DType::I64, DType::F16, DType::F64] {
        assert_eq!(read(&text, dtype).ok(), read(&text.replace('\n', "\r\n"), dtype).ok());
    }
});
