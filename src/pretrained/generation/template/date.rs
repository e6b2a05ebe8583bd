//! Today's date, for templates that tell the model what day it is.

use jiff::ZonedDateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use minijinja::{Error, ErrorKind};

/// The local date and time, in a format of Python's `strftime`.
pub(super) fn now(format: &str) -> Result<String, Error> {
    strftime(format, &ZonedDateTime::now())
}

fn strftime(format: &str, time: &ZonedDateTime) -> Result<String, Error> {
    // Python's clock counts microseconds, and does not know its zone.
    let as_python = |part: &str| part.replace("%f", "%6f").replace("%z", "").replace("%:z", "").replace("%Z", "");
    let format = format.split("%%").map(as_python).collect::<Vec<_>>().join("%%");
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    let text = BrokenDownTime::from(time).to_string_with_config(&config, format);
    text.map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn dates_are_local_and_read_as_python_writes_them() {
        let time = jiff::Timestamp::from_second(1_709_210_040).unwrap().to_zoned_datetime(TimeZone::fixed(offset(12)));
        for (format, text) in [
            ("%A %d %b %Y, %H:%M", "Friday 01 Mar 2024, 00:34"),
            ("%-d %B %y|%e|%j|%I %p|%a|%S.%f", "1 March 24| 1|061|12 AM|Fri|00.000000"),
            ("%c|%x|%X|%D|%F", "Fri Mar  1 00:34:00 2024|03/01/24|00:34:00|03/01/24|2024-03-01"),
            ("%%Y %%z%z%Z 100%", "%Y %z 100%"),
        ] {
            assert_eq!(strftime(format, &time).unwrap(), text);
        }
    }
}
