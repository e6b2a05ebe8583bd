//! Today's date, for templates that tell the model what day it is.

use std::time::{SystemTime, UNIX_EPOCH};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// From the first day of 1970.
const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

/// The UTC date and time, in a `strftime` format.
pub(super) fn now(format: &str) -> String {
    strftime(format, SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()))
}

fn strftime(format: &str, seconds: u64) -> String {
    let days = seconds / 86_400;
    let (year, month, day) = calendar(days);
    let two_digits = |number: u64| format!("{number:02}");
    let fields = [
        ("%Y", year.to_string()),
        ("%m", two_digits(month as u64 + 1)),
        ("%d", two_digits(day + 1)),
        ("%H", two_digits(seconds / 3600 % 24)),
        ("%M", two_digits(seconds / 60 % 60)),
        ("%B", MONTHS[month].into()),
        ("%b", MONTHS[month][..3].into()),
        ("%A", WEEKDAYS[days as usize % 7].into()),
    ];
    fields.iter().fold(format.to_owned(), |text, (code, value)| text.replace(code, value))
}

/// The year, and the month and day counted from zero, this many days after the start of 1970.
fn calendar(mut days: u64) -> (u64, usize, u64) {
    let mut year = 1970;
    loop {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let lengths = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        for (month, length) in lengths.into_iter().enumerate() {
            if days < length {
                return (year, month, days);
            }
            days -= length;
        }
        year += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_calendar() {
        assert_eq!(strftime("%A %d %b %Y, %H:%M", 1_709_210_040), "Thursday 29 Feb 2024, 12:34");
        assert_eq!(strftime("%B %Y-%m-%d", 1_735_689_599), "December 2024-12-31");
    }
}
