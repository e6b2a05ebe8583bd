//! Which instruction set to run on, and compiling a kernel once for each.

use crate::error::{Result, bail};

/// An instruction set that this processor has: only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// Every set that this processor has, widest last.
    pub fn available() -> Vec<Isa> {
        let mut levels = vec![(Level::Portable, true)];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("f16c");
            let avx512 = avx2 && has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
            levels.extend([(Level::Avx2, avx2), (Level::Avx512, avx512)]);
        }
        #[cfg(target_arch = "aarch64")]
        levels.push((Level::Neon, true));
        levels.retain(|(_, present)| *present);
        levels.into_iter().map(|(level, _)| Isa(level)).collect()
    }

    /// The widest set that this processor has, up to the one named.
    pub fn widest(cap: Option<&str>) -> Result<Isa> {
        let allowed: &[&str] = match cap {
            None | Some("") => &["avx2", "avx512", "neon"],
            Some("scalar") => &[],
            Some("avx2") => &["avx2"],
            Some("avx512") => &["avx2", "avx512"],
            Some("neon") => &["neon"],
            Some(other) => bail!(Backend, "MARLINE_ISA is `{other}`, but must be scalar, avx2, avx512 or neon"),
        };
        Ok(Isa::available().into_iter().rfind(|isa| allowed.contains(&isa.name())).unwrap_or(Isa(Level::Portable)))
    }

    pub fn level(self) -> Level {
        self.0
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "scalar",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
        }
    }
}

/// Declares `fn name(isa, arguments)`, which runs the body compiled for that instruction set with `V` as its vector.
/// Whatever the body calls with `V` has to be `#[inline(always)]`, to be compiled with the same features.
macro_rules! per_isa {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$V:ident>($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $crate::backend::native::simd::per_isa!(@with [] $(#[$meta])* $vis $name $V ($($argument: $ty),*) ($($result)?) $body);
    };
    ($(#[$meta:meta])* $vis:vis unsafe fn $name:ident<$V:ident>($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $crate::backend::native::simd::per_isa!(@with [unsafe] $(#[$meta])* $vis $name $V ($($argument: $ty),*) ($($result)?) $body);
    };
    (@with [$($unsafety:tt)?] $(#[$meta:meta])* $vis:vis $name:ident $V:ident ($($argument:ident: $ty:ty),*) ($($result:ty)?) $body:block) => {
        $(#[$meta])*
        $vis $($unsafety)? fn $name(isa: $crate::backend::native::simd::Isa, $($argument: $ty),*) $(-> $result)? {
            use $crate::backend::native::simd::{self, Level};

            #[inline(always)]
            #[allow(clippy::extra_unused_type_parameters, reason = "some bodies leave vectorising to the compiler")]
            unsafe fn generic<$V: simd::Lanes>($($argument: $ty),*) $(-> $result)? $body

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c")]
            unsafe fn avx2($($argument: $ty),*) $(-> $result)? {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<simd::avx2::Avx2>($($argument),*) }
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")]
            unsafe fn avx512($($argument: $ty),*) $(-> $result)? {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<simd::avx512::Avx512>($($argument),*) }
            }

            #[inline(never)]
            unsafe fn portable($($argument: $ty),*) $(-> $result)? {
                // SAFETY: the caller's promises pass through.
                unsafe { generic::<simd::portable::Portable>($($argument),*) }
            }

            // SAFETY: an `Isa` exists only for features that the processor has; the caller answers for the rest.
            unsafe {
                match isa.level() {
                    Level::Portable => portable($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    Level::Avx2 => avx2($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    Level::Avx512 => avx512($($argument),*),
                    #[cfg(target_arch = "aarch64")]
                    Level::Neon => generic::<simd::neon::Neon>($($argument),*),
                }
            }
        }
    };
}

/// The body of [`Lanes::apart`](super::Lanes::apart), for a type that is named only under these features.
macro_rules! apart {
    ($work:ident $(, $features:literal)?) => {{
        #[inline(never)]
        $(#[target_feature(enable = $features)])?
        unsafe fn run(work: impl FnOnce()) {
            work()
        }
        // SAFETY: the features are present wherever the type is named.
        unsafe { run($work) }
    }};
}

pub(in crate::backend::native) use {apart, per_isa};
