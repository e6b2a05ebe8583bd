//! Elementwise f32 regions, run as a small program over blocks that stay in the first-level cache.

mod block;
mod ending;
mod evaluate;

pub use self::ending::Ending;
use crate::interpreter::fusion::{Formula, Function};
use crate::ops::primitive::MapOp;
use crate::types::DType;

/// A function of up to three f32. Truth values are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Map(MapOp),
    Relu,
    Rsqrt,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    /// The nearest value of a half or byte dtype, as a cast gives it.
    Narrow(DType),
    // Two functions in one pass, each rounded as it would be alone. The second one's other operand comes last.
    MulThenAdd,
    SubThenMul,
    AddThenRelu,
    DivThenRound,
    MaximumThenMinimum,
}

impl Opcode {
    pub fn name(self) -> String {
        match self {
            Opcode::Map(op) => format!("{op:?}"),
            Opcode::Narrow(dtype) => dtype.to_string(),
            other => format!("{other:?}").replace("Then", " "),
        }
        .to_lowercase()
    }

    /// Roughly, for 16 elements.
    fn cycles(self) -> usize {
        use MapOp::*;
        match self {
            Opcode::Map(Pow | FloorDiv | Mod | Atan) => 500,
            Opcode::Map(Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Erf) => 20,
            Opcode::Rsqrt | Opcode::Sigmoid | Opcode::Silu | Opcode::Gelu | Opcode::GeluTanh => 16,
            Opcode::Map(Div) | Opcode::DivThenRound => 10,
            _ => 3,
        }
    }

    /// This and then `next` as one, where the result of this is the first operand of `next` or, if not, its second.
    fn then(self, next: Opcode, is_first: bool) -> Option<Opcode> {
        use MapOp::*;
        match (self, next) {
            (Opcode::Map(Mul), Opcode::Map(Add)) => Some(Opcode::MulThenAdd),
            (Opcode::Map(Sub), Opcode::Map(Mul)) => Some(Opcode::SubThenMul),
            (Opcode::Map(Add), Opcode::Relu) => Some(Opcode::AddThenRelu),
            (Opcode::Map(Div), Opcode::Map(Round)) => Some(Opcode::DivThenRound),
            (Opcode::Map(Maximum), Opcode::Map(Minimum)) if is_first => Some(Opcode::MaximumThenMinimum),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Instruction {
    function: Opcode,
    operands: [usize; 3],
    result: usize,
}

/// Instructions over slots: the inputs, then the output, then registers. Only the last instruction writes the output.
#[derive(Clone, Debug)]
pub struct Routine {
    inputs: usize,
    slots: usize,
    code: Vec<Instruction>,
}

impl Routine {
    pub fn of(formula: &Formula) -> Routine {
        Routine::after(&[], Some(formula))
    }

    /// The first input, combined with the next by each of `first` in turn, and then the formula with that as its first.
    pub fn after(first: &[MapOp], formula: Option<&Formula>) -> Routine {
        let inputs = first.len() + formula.map_or(1, |formula| formula.input_types().len());
        let so_far = |count: usize| if count == 0 { 0 } else { inputs + count - 1 };
        let mut terms =
            Vec::from_iter(first.iter().enumerate().map(|(at, &op)| (Opcode::Map(op), vec![so_far(at), at + 1])));
        let Some(formula) = formula else { return Routine::new(inputs, &terms) };
        let mut numbers = Vec::from_iter([so_far(first.len())].into_iter().chain(first.len() + 1..inputs));
        for term in formula.terms() {
            let operands: Vec<usize> = term.operands.iter().map(|&operand| numbers[operand]).collect();
            let opcode = match term.function {
                // Reading an input converts it.
                Function::Cast => {
                    numbers.push(operands[0]);
                    continue;
                }
                Function::Map(op) => Opcode::Map(op),
                Function::Narrow(dtype) => Opcode::Narrow(dtype),
                Function::Relu => Opcode::Relu,
                Function::Rsqrt => Opcode::Rsqrt,
                Function::Sigmoid => Opcode::Sigmoid,
                Function::Silu => Opcode::Silu,
                Function::Gelu => Opcode::Gelu,
                Function::GeluTanh => Opcode::GeluTanh,
            };
            numbers.push(inputs + terms.len());
            terms.push((opcode, operands));
        }
        // Writing the output converts it.
        let narrowing = Opcode::Narrow(formula.result_type().dtype());
        if terms.len() > 1 && terms.last().is_some_and(|(opcode, _)| *opcode == narrowing) {
            terms.pop();
        }
        Routine::new(inputs, &terms)
    }

    /// A term's operands number the inputs first, then the terms before it. The last term is the result.
    pub fn new(inputs: usize, terms: &[(Opcode, Vec<usize>)]) -> Routine {
        let terms = &pair_up(inputs, terms);
        let mut last_use = vec![0; inputs + terms.len()];
        terms
            .iter()
            .enumerate()
            .for_each(|(at, (_, operands))| operands.iter().for_each(|&operand| last_use[operand] = at));
        let (mut slot_of, mut free, mut slots, mut code) =
            (Vec::from_iter(0..inputs), Vec::new(), inputs + 1, Vec::new());
        for (at, (function, operands)) in terms.iter().enumerate() {
            for (position, &operand) in operands.iter().enumerate() {
                if operand >= inputs && last_use[operand] == at && !operands[..position].contains(&operand) {
                    free.push(slot_of[operand]);
                }
            }
            let result = if at + 1 == terms.len() { inputs } else { free.pop().unwrap_or(slots) };
            slots = slots.max(result + 1);
            let operands = std::array::from_fn(|position| {
                slot_of[*operands.get(position).unwrap_or(&operands[operands.len() - 1])]
            });
            code.push(Instruction { function: *function, operands, result });
            slot_of.push(result);
        }
        Routine { inputs, slots, code }
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn len(&self) -> usize {
        self.code.len()
    }

    /// Roughly, for 16 elements.
    pub fn cycles(&self) -> usize {
        2 * self.inputs + self.code.iter().map(|instruction| instruction.function.cycles()).sum::<usize>()
    }

    /// What follows a kernel's name: the functions in order, such as `{add gelu}`, with the end of a long list left out.
    pub fn suffix(routine: Option<&Routine>) -> String {
        let names = |code: &[Instruction]| code.iter().map(|each| each.function.name()).collect::<Vec<_>>().join(" ");
        match routine.map(|routine| &routine.code[..]) {
            None => String::new(),
            Some(code) if code.len() <= 8 => format!("{{{}}}", names(code)),
            Some(code) => format!("{{{} and {} more}}", names(&code[..6]), code.len() - 6),
        }
    }
}

/// Joins a cheap term to the next one if only that reads it, since each pass over a block costs more than they do.
fn pair_up(inputs: usize, terms: &[(Opcode, Vec<usize>)]) -> Vec<(Opcode, Vec<usize>)> {
    let mut uses = vec![0; inputs + terms.len()];
    terms.iter().flat_map(|(_, operands)| operands).for_each(|&operand| uses[operand] += 1);
    let (mut paired, mut numbers) = (Vec::<(Opcode, Vec<usize>)>::new(), Vec::from_iter(0..inputs));
    for (function, operands) in terms {
        let previous = numbers.len().wrapping_sub(1);
        let others = || operands.iter().filter(|&&operand| operand != previous).map(|&operand| numbers[operand]);
        let last = paired.last_mut().filter(|_| operands.contains(&previous) && uses[previous] == 1);
        match last.and_then(|last| Some((last.0.then(*function, operands[0] == previous)?, last))) {
            Some((both, last)) => {
                last.0 = both;
                last.1.extend(others());
            }
            None => paired.push((*function, operands.iter().map(|&operand| numbers[operand]).collect())),
        }
        numbers.push(inputs + paired.len() - 1);
    }
    paired
}
