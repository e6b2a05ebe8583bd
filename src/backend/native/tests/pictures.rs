//! Convolution in all its forms, pooling, resampling and group norms, in both layouts, against their definitions.

use super::{CLOSE, Case, input};
use crate::{Builder, Conv, DType, Dim, Native, Pool, Tensor, Type, Window, Wire};

/// `[n, c, size..]`, with the channels last in memory or not.
fn picture<'g>(g: &'g Builder, shape: &[usize], are_channels_last: bool) -> Wire<'g> {
    if !are_channels_last {
        return input(g, "x", shape);
    }
    let rank = shape.len() as i64;
    let stored = [&shape[..1], &shape[2..], &shape[1..2]].concat();
    input(g, "x", &stored).transpose(Vec::from_iter([0, rank - 1].into_iter().chain(1..rank - 1)))
}

/// Seeded filter sizes and settings, and the shape of an input that they fit.
fn geometry(rng: &mut fastrand::Rng, channels: usize, groups: usize) -> (Vec<usize>, Conv, Vec<usize>) {
    let rank = [1, 2, 2, 2, 3][rng.usize(..5)];
    let mut each = |choices: &[i64]| Vec::from_iter((0..rank).map(|_| choices[rng.usize(..choices.len())]));
    let sizes = each(if rank == 3 { &[1, 2, 3] } else { &[1, 2, 3, 3, 5, 7] });
    let (strides, dilation, extra) = (each(&[1, 1, 2, 3]), each(&[1, 1, 2]), each(&[0, 3, [30, 11, 2][rank - 1]]));
    let padding = Vec::from_iter(each(&[0, 1, 3]).into_iter().zip(each(&[0, 1, 2])).map(<[i64; 2]>::from));
    let spatial = (0..rank).map(|axis| ((sizes[axis] - 1) * dilation[axis] + 1 + extra[axis]) as usize);
    let shape = [2, channels * groups].into_iter().chain(spatial).collect();
    let conv = Conv::default().strides(strides).dilation(dilation).padding(padding).groups(groups as i64);
    (sizes.into_iter().map(|size| size as usize).collect(), conv, shape)
}

/// Groups, and the channels and filters of each.
const GROUPINGS: [[usize; 3]; 6] = [[1, 3, 20], [1, 17, 5], [4, 3, 2], [19, 1, 1], [5, 1, 1], [3, 1, 2]];

#[test]
fn a_convolution_and_its_adjoints_follow_their_definitions() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for (index, [groups, channels, filters]) in GROUPINGS.into_iter().cycle().take(24).enumerate() {
        let (sizes, conv, shape) = geometry(rng, channels, groups);
        Case::new(DType::F32, |g| {
            let (x, filter_shape) =
                (picture(g, &shape, index % 4 < 2), [&[groups * filters, channels], &sizes[..]].concat());
            let w = if index < 18 { g.param("w", &filter_shape[..]) } else { input(g, "w", &filter_shape) };
            let y = x.conv(w, None, conv.clone()).tanh();
            let back = y.conv_transpose(w, conv.clone(), Some(&x.shape()[2..])) + x;
            vec![y, back, x.conv_filter_gradient(y, conv.window(&w.shape()), groups as i64)]
        })
        .check(&["conv.transposed", "conv_filter_gradient("], 4.0 * CLOSE);
    }
}

#[test]
fn few_filters_run_along_the_lines_of_a_planar_picture() {
    let cases: [(&[usize], &[usize], i64); 4] = [
        (&[2, 3, 41, 70], &[3, 1, 3, 5], 3),
        (&[1, 2, 5, 19], &[7, 2, 2, 3], 1),
        (&[2, 4, 2100], &[6, 2, 4], 2),
        (&[1, 1, 3, 17], &[20, 1, 3, 3], 1),
    ];
    for (shape, filters, groups) in cases {
        let spatial = shape.len() - 2;
        let conv = Conv::default().groups(groups).padding(vec![[2, 1]; spatial]);
        Case::new(DType::F32, |g| {
            let (x, w) = (input(g, "x", shape), g.param("w", filters));
            let y = x.conv(w, Some(g.param("b", [filters[0]])), conv.clone());
            vec![
                x.conv(w, None, conv.clone().strides(vec![2; spatial])),
                x.conv(w, None, conv.clone().strides(&[2, 1][..spatial]).dilation(&[1, 2][2 - spatial..])),
                x.conv(w, None, conv.clone().strides(&[1, 2][2 - spatial..]).dilation(&[1, 3][2 - spatial..])),
                x.conv(w, None, conv.clone().dilation(vec![2; spatial])),
                y.conv_transpose(w, conv.clone().strides(vec![3; spatial]), None).relu(),
            ]
        })
        .check(&["conv.transposed"], 4.0 * CLOSE);
    }
}

#[test]
fn a_filter_gradient_over_many_places_is_summed_in_shares() {
    for (groups, filters) in [(1, 3), (2, 2)] {
        Case::new(DType::F32, |g| {
            let (x, dy) = (input(g, "x", &[3, 2, 31, 32]), input(g, "dy", &[3, filters, 30, 30]));
            vec![x.conv_filter_gradient(dy, Window::new([2, 3]), groups)]
        })
        .check(&["conv_filter_gradient("], CLOSE);
    }
}

#[test]
fn integer_convolutions_are_exact() {
    let rng = &mut fastrand::Rng::with_seed(2);
    for (index, [groups, channels, filters]) in GROUPINGS.into_iter().cycle().take(12).enumerate() {
        let (sizes, conv, shape) = geometry(rng, channels, groups);
        let [left, right] = [index % 2, index / 2 % 2].map(|signed| [DType::U8, DType::I8][signed]);
        Case::new(DType::F32, |g| {
            let typed = |name, dtype, shape: &[usize]| g.root().typed_param(name, Type::new(dtype, shape));
            let w = typed("w", right, &[&[groups * filters, channels], &sizes[..]].concat());
            let zeros = [typed("zero", left, &[]), typed("zeros", right, &[groups * filters][..index % 3 % 2])];
            vec![g.input("x", Type::new(left, &shape[..])).integer_conv(w, zeros, conv.clone())]
        })
        .check(if channels > 1 { &["conv.integer"] } else { &[] }, 0.0);
    }
}

#[test]
fn integer_convolutions_through_the_transform_are_exact_at_the_extremes() {
    let has_transform = cfg!(target_arch = "x86_64") && Native::new().cpu.bytes_per_word() == 2;
    // The last case's sums are too large for the transform, and the one before has filters off their middle.
    let cases = [(DType::U8, 32, 0), (DType::I8, 112, 0), (DType::U8, 16, 3), (DType::U8, 128, 0)];
    for (index, (dtype, channels, filter_zero)) in cases.into_iter().enumerate() {
        let shape = [2, channels, 6, 9];
        let mut case = Case::new(DType::F32, |g| {
            let w = g.root().typed_param("w", Type::new(DType::I8, [16, channels, 3, 3]));
            let zeros = [g.input("zero", Type::new(dtype, ())), g.full(DType::I8, (), filter_zero)];
            vec![g.input("x", Type::new(dtype, shape)).integer_conv(
                w,
                zeros,
                Conv::default().padding([[1, 1], [0, 2]]),
            )]
        });
        let kernels: &[&str] = if has_transform && index < 3 { &["conv.integer.winograd"] } else { &[] };
        case.check(kernels, 0.0);
        let bytes = |dtype, shape: &[usize], byte: u8| {
            Tensor::from_bytes(dtype, shape, &vec![byte; shape.iter().product()]).unwrap()
        };
        let [least, most] = if dtype == DType::U8 { [0, 255] } else { [0x80, 0x7f] };
        case.weights.insert("w", bytes(DType::I8, &[16, channels, 3, 3], 0x80));
        case.inputs = vec![bytes(dtype, &[], least), bytes(dtype, &shape, most)];
        case.check(kernels, 0.0);
    }
}

#[test]
fn epilogues_in_registers_have_the_bits_of_their_routines() {
    for (groups, channels, filters) in [(1, 5, 24), (1, 3, 77), (24, 1, 24), (5, 1, 5)] {
        Case::new(DType::F32, |g| {
            let x = picture(g, &[2, groups * channels, 4, 15], true);
            let [bias, scale] = ["bias", "scale"].map(|name| g.param(name, [filters, 1, 1]));
            let conv = Conv::default().groups(groups as i64);
            let y = |name| x.conv(g.param(name, [filters, channels, 2, 3]), None, conv.clone());
            let (clamped, biased) = ((y("a") * scale + bias).maximum(-0.25).minimum(0.5), y("b") + bias);
            let gated = biased * (biased * 0.75 + 0.5).maximum(0).minimum(1);
            vec![clamped, gated, (y("c") + bias + gated).relu(), clamped * y("d").relu(), bias * scale + y("e") * 2.0]
        })
        .check(&["{mul add maximum minimum}", "{add mul add maximum minimum mul}", "{add add relu}"], 4.0 * CLOSE);
    }
}

#[test]
fn pools_and_their_gradients_follow_their_definitions() {
    let rng = &mut fastrand::Rng::with_seed(3);
    for index in 0..18 {
        let (sizes, conv, shape) = geometry(rng, [2, 7, 20][index % 3], 1);
        let window = conv.window(&Vec::from_iter([1, 1].iter().chain(&sizes).map(|&size| Dim::from(size))));
        let whole = |own: &Option<Vec<i64>>| [vec![1, 1], own.clone().unwrap()].concat();
        let window = Window::new(whole(&Some(window.sizes.clone())))
            .strides(whole(&window.strides))
            .dilation(whole(&window.dilation))
            .padding([vec![[0, 0]; 2], window.padding.unwrap()].concat());
        let mut case = Case::new(DType::F32, |g| {
            let x = picture(g, &shape, index % 2 == 0);
            let with_ties = x - x.stop_gradient() + (x * 3.0).round();
            let pools =
                [x.reduce_window(Pool::Max, window.clone()).maximum(-9), x.reduce_window(Pool::Mean, window.clone())];
            vec![pools[0], pools[1], (with_ties.reduce_window(Pool::Min, window.clone()).minimum(9) * pools[1]).sum(..)]
        });
        case.check(&["window.max", "window.mean"], 8.0 * CLOSE);
        case.differentiate("y2");
        case.check(&["extreme_window_gradient(", "fold("], 8.0 * CLOSE);
    }
}

#[test]
fn resampling_takes_near_and_far_positions_along_any_axes() {
    for (are_channels_last, channels, stretch) in [(false, 3, 0.4), (false, 2, 2.5), (true, 3, 0.7), (true, 21, 0.5)] {
        Case::new(DType::F32, |g| {
            let x = picture(g, &[2, channels, 9, 70], are_channels_last);
            let table = |axis: i64, places: usize, taps: usize| {
                let first = (g.arange(DType::F32, 0, places, 1) * stretch).cast(DType::I64).unsqueeze(1);
                let positions = (first + g.arange(DType::I64, -1, taps - 1, 1)) % g.dim(x.dim(axis));
                (axis, positions, input(g, &format!("weights{axis}"), &[places, taps]))
            };
            let (down, across) = (table(2, 5, 2), table(-1, 37, 3));
            vec![x.resample(&[across, down]), x.resample(&[across]), x.resample(&[table(1, 4, 1)])]
        })
        .check(&["resample("], CLOSE);
    }
}

#[test]
fn a_group_norm_and_a_softmax_suit_both_layouts() {
    for are_channels_last in [false, true] {
        Case::new(DType::F32, |g| {
            let x = picture(g, &[2, 12, 15, 19], are_channels_last);
            let normed = (x + 30.0).group_norm(g.param("weight", [12]), g.param("bias", [12]), 4, 1e-5).silu() + x;
            vec![normed, x.softmax(1), x.log_softmax(2), x.softmax(0), x.var([0, 2], 1), x.var([2, 3], 0)]
        })
        .check(&["group_norm{", "var(", "= softmax("], 8.0 * CLOSE);
    }
}
