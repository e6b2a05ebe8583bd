//! What must hold of any picture, read back from its SVG.

use marline::draw::{Direction, Drawing};
use marline::{Builder, Definition, Diagram, Wire};

use super::{svg, tower};

type Point = [f64; 2];

fn attribute<'a>(element: &'a str, key: &str) -> &'a str {
    element.split_once(&format!(" {key}=\"")).unwrap().1.split_once('"').unwrap().0
}

fn elements<'a>(svg: &'a str, tag: &'a str) -> impl Iterator<Item = &'a str> {
    svg.match_indices(tag).map(|(start, _)| svg[start..].split_once('>').unwrap().0)
}

/// The corners of each box and pill; of a stack, the front one.
fn boxes(svg: &str) -> Vec<[Point; 2]> {
    let fronts = svg.lines().filter_map(|line| elements(line, "<rect").last());
    let corners = |rect| {
        let [x, y, width, height] = ["x", "y", "width", "height"].map(|key| attribute(rect, key).parse().unwrap());
        [[x, y], [x + width, y + height]]
    };
    fronts.filter(|rect| !["ground", "frame"].contains(&attribute(rect, "class"))).map(corners).collect()
}

/// Each path as short straight pieces.
fn wires(svg: &str) -> Vec<Vec<[Point; 2]>> {
    let pieces = |path: &str| {
        let (data, mut at, mut pieces) = (attribute(path, "d"), [0.0; 2], Vec::new());
        for (command, numbers) in data.matches(['M', 'L', 'C']).zip(data.split(['M', 'L', 'C']).skip(1)) {
            let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
            let controls: Vec<Point> = [at].into_iter().chain(numbers.chunks(2).map(|xy| [xy[0], xy[1]])).collect();
            let samples: Vec<Point> = (0..=11).map(|step| bezier(&controls, f64::from(step) / 11.0)).collect();
            pieces.extend(samples.windows(2).filter(|_| command != "M").map(|ends| [ends[0], ends[1]]));
            at = controls[controls.len() - 1];
        }
        pieces
    };
    elements(svg, "<path").map(pieces).collect()
}

fn bezier(controls: &[Point], t: f64) -> Point {
    let between = |ends: &[Point]| [0, 1].map(|axis| ends[0][axis] * (1.0 - t) + ends[1][axis] * t);
    if let [point] = controls { *point } else { bezier(&Vec::from_iter(controls.windows(2).map(between)), t) }
}

/// Whether the rectangles that these corners span share more than an edge.
fn overlap(a: [Point; 2], b: [Point; 2]) -> bool {
    let is_before =
        |a: [Point; 2], b: [Point; 2], axis: usize| a[0][axis].max(a[1][axis]) < b[0][axis].min(b[1][axis]) + 0.3;
    (0..2).all(|axis| !is_before(a, b, axis) && !is_before(b, a, axis))
}

fn crossings(svg: &str) -> usize {
    let side = |[a, b]: [Point; 2], c: Point| (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
    let straddles = |line, [a, b]: [Point; 2]| side(line, a) * side(line, b) < -1e-6;
    let pieces = wires(svg).concat();
    let after = |(index, &a): (usize, &[Point; 2])| {
        pieces[..index].iter().filter(|&&b| straddles(a, b) && straddles(b, a)).count()
    };
    pieces.iter().enumerate().map(after).sum()
}

/// Boxes with one or several operands and results, constants in any position, and calls nested `depth` deep.
fn random_diagram(random: &mut fastrand::Rng, depth: usize) -> Diagram {
    let inner: Option<Definition> = (depth > 0).then(|| random_diagram(random, depth - 1).define("inner"));
    let g = Builder::new();
    let mut wires = vec![g.input("a", "f32[n, 4]"), g.input("a rather longer name", "f32[n, 4]")];
    let flag = wires[0].sum(..).gt(0.0);
    for step in 0..random.usize(0..14) {
        let [x, y, z] = [(); 3].map(|()| wires[random.usize(..wires.len())]);
        let param = |name: &str| g.scope(&step.to_string()).param(name, [4]);
        let made: Vec<Wire> = match (random.usize(0..9), &inner) {
            (0, _) => vec![x.exp()],
            (1, _) => vec![param("gain") * x - 0.5],
            (2, _) => vec![x.layer_norm(param("weight"), param("bias"), 1e-3)],
            (3, _) => vec![x.select(param("otherwise"), y)],
            (4, _) => g.op("split", serde_json::json!({"axis": 1, "parts": 2}), &[x.concat(y, 1)]),
            (5, Some(inner)) => g.root().call(inner, &[x, y]),
            (6, Some(inner)) => g.root().branch(flag, inner, inner, &[x, y]),
            (7, Some(inner)) => g.root().scan(inner, &[x], &[y.unsqueeze(0)])[..1].to_vec(),
            _ => vec![x.select(y, z)],
        };
        wires.extend(made);
    }
    g.finish([("y", wires[wires.len() - 1]), ("z", wires[random.usize(..wires.len())])]).unwrap()
}

#[test]
fn boxes_never_overlap_and_wires_never_pass_through_them() {
    for seed in 0..60 {
        let diagram = random_diagram(&mut fastrand::Rng::with_seed(seed), seed as usize % 3);
        for direction in [Direction::Right, Direction::Down] {
            let picture = svg(&Drawing::new(&diagram).depth(seed as usize / 3 % 3).direction(direction));
            let (boxes, pieces) = (boxes(&picture), wires(&picture).concat());
            for (index, &one) in boxes.iter().enumerate() {
                let met = boxes[..index].iter().chain(&pieces).find(|&&other| overlap(one, other));
                assert_eq!(met, None, "seed {seed}, {direction:?}: the box {one:?}");
            }
            let size: Point = ["width", "height"].map(|key| attribute(&picture, key).parse().unwrap());
            let is_inside = |point: &Point| (0..2).all(|axis| (0.0..size[axis]).contains(&point[axis]));
            assert!(boxes.iter().chain(&pieces).flatten().all(is_inside), "seed {seed}, {direction:?}");
        }
    }
}

#[test]
fn a_residual_stream_runs_straight_whichever_operand_it_is() {
    let width = |layers: usize| -> f64 {
        let g = Builder::new();
        let y = (0..layers).fold(g.input("x", "f32[n]"), |x, _| x.sin().cos() + x);
        let picture = svg(&Drawing::new(&g.finish([("y", y)]).unwrap()).direction(Direction::Down));
        attribute(&picture, "width").parse().unwrap()
    };
    // Each join moves it by half the distance between two ports, and no more.
    assert!(width(11) - width(1) < 10.0 * 15.0);
}

#[test]
fn wires_cross_only_where_the_order_of_ports_demands_it() {
    let crossed = |diagram: &Diagram| crossings(&svg(&Drawing::new(diagram).depth(1).unrolled(true)));
    assert_eq!(crossed(&tower("x", true)), 0);
    let types = ["f32[n]".parse().unwrap(), "f32[m]".parse().unwrap()];
    assert_eq!(crossed(&Diagram::swap(&types, &types[..1]).unwrap()), 2);

    // A tree whose boxes are added in a scrambled order.
    let (g, mut random) = (Builder::new(), fastrand::Rng::with_seed(1));
    let mut wires: Vec<Wire> = (0..24).map(|index| g.input(&index.to_string(), "f32[]")).collect();
    while wires.len() > 1 {
        let at = random.usize(1..wires.len());
        let right = wires.remove(at).exp();
        wires[at - 1] = wires[at - 1] - right;
    }
    assert_eq!(crossed(&g.finish([("y", wires[0])]).unwrap()), 0);
}
