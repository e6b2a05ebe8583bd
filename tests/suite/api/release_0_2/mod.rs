//! What release 0.2 adds to the promise. A generic function is pinned for one choice of its types.

macro_rules! pin {
    ($($($function:path),+: $signature:ty;)*) => { $($(let _: $signature = $function;)+)* };
}

macro_rules! variants {
    ($($enumeration:ty: $($variant:ident),+;)*) => { $($(let _ = <$enumeration>::$variant;)+)* };
}

macro_rules! fields {
    ($($structure:ty { $($field:ident: $ty:ty),+ })*) => { $($(let _: fn($structure) -> $ty = |value| value.$field;)+)* };
}

macro_rules! implements {
    ($($($ty:ty),+: [$($bounds:tt)+];)*) => {$({
        fn holds<T: $($bounds)+>() {}
        $(holds::<$ty>();)+
    })*};
}

#[cfg(feature = "serve")]
mod flags;
#[cfg(feature = "cli")]
mod json;
#[cfg(feature = "pretrained")]
mod pretrained;
mod signatures;
mod types;
