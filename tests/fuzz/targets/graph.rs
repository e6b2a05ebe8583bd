//! A graph file is refused, or it lists, lowers and survives saving.

#![no_main]

use marline::Diagram;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(diagram) = Diagram::from_json(text) else { return };
    let saved = diagram.to_json().expect("what loads can be saved");
    let again = Diagram::from_json(&saved).expect("what is saved loads");
    assert!(again.equivalent(&diagram));
    assert_eq!(again.to_json().unwrap(), saved);
    std::hint::black_box((diagram.to_string(), diagram.lowered_listing().ok()));
});
