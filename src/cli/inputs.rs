//! A graph's inputs from the command line: files, literals and seeded random values.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use marline::{Diagram, Dim, ErrorKind, Port, Tensor, Type, Weights, files};

use super::failure::{Failure, Outcome};
use super::parse::assignment;
use super::{output, random};

const SEED_PARAM: &str = "random_seed";

#[derive(clap::Args)]
pub struct InputArgs {
    /// One input, from a file (.npy, .npz, .safetensors, .json, .csv) or as JSON: x='[[1, 2], [3, 4]]'
    #[arg(long, help_heading = "Inputs", value_name = "NAME=FILE|JSON", value_parser = assignment::<String>)]
    input: Vec<(String, String)>,
    /// Inputs by name, from a .safetensors, .npz or .json file, or a .csv file's columns
    #[arg(long, help_heading = "Inputs", value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Fill the other inputs with seeded values: floats in [-1, 1), and 0 or 1 for the rest
    #[arg(long, help_heading = "Inputs")]
    random: bool,
    /// The size of a symbol that no given input binds
    #[arg(long, help_heading = "Inputs", value_name = "SYMBOL=SIZE,...")]
    #[arg(value_delimiter = ',', value_parser = assignment::<usize>)]
    dim: Vec<(String, usize)>,
    /// The seed of --random, and of an imported model's random ops [default: 0]
    #[arg(long, help_heading = "Inputs", value_name = "N")]
    seed: Option<u64>,
}

/// A tensor for each input in order, and the sizes that the caller gave.
pub struct Inputs {
    pub tensors: Vec<Tensor>,
    sizes: Vec<(String, usize)>,
}

impl Inputs {
    pub fn sizes(&self) -> Vec<(&str, usize)> {
        self.sizes.iter().map(|(symbol, size)| (symbol.as_str(), *size)).collect()
    }
}

impl FromIterator<Tensor> for Inputs {
    fn from_iter<I: IntoIterator<Item = Tensor>>(tensors: I) -> Inputs {
        Inputs { tensors: tensors.into_iter().collect(), sizes: Vec::new() }
    }
}

impl InputArgs {
    pub fn bind(&self, ports: &[Port]) -> Outcome<Inputs> {
        refuse_repeats("--dim", &self.dim)?;
        let mut given = self.given(ports)?;
        let missing: Vec<&Port> = ports.iter().filter(|port| !given.contains_key(port.name())).collect();
        if !self.random
            && let Some(first) = missing.first()
        {
            let all = missing.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let fix = format!("give --input {}=FILE, --inputs FILE or --random", first.name());
            return Err(Failure::fault(ErrorKind::Input, format!("no value is given for {all}\n  {fix}")));
        }
        let mut rng = fastrand::Rng::with_seed(self.seed.unwrap_or(0));
        for (port, ty) in missing.iter().zip(self.settle(&missing, ports, &given)?) {
            given.insert(port.name().to_owned(), random::tensor(&mut rng, &ty)?);
        }
        Ok(Inputs { tensors: ports.iter().map(|port| given[port.name()].clone()).collect(), sizes: self.dim.clone() })
    }

    /// The weights, with `--seed` in the place of the param that an imported model's random ops read.
    pub fn seeded(&self, diagram: &Diagram, mut weights: Weights) -> Outcome<Weights> {
        let Some(seed) = self.seed else { return Ok(weights) };
        if diagram.params().iter().any(|param| param.name() == SEED_PARAM) {
            weights.insert(SEED_PARAM, Tensor::scalar(seed));
        } else if !self.random {
            return Err(Failure::Usage(format!("--seed needs --random, or a graph with the param `{SEED_PARAM}`")));
        }
        Ok(weights)
    }

    /// The tensors of `--inputs` and `--input`, the latter winning, read for these ports.
    fn given(&self, ports: &[Port]) -> Outcome<HashMap<String, Tensor>> {
        refuse_repeats("--input", &self.input)?;
        let mut given = HashMap::new();
        for path in &self.inputs {
            for (name, tensor) in read_file(path, ports)? {
                if given.insert(name.clone(), tensor).is_some() {
                    return Err(Failure::fault(ErrorKind::Input, format!("two --inputs files hold `{name}`")));
                }
            }
        }
        for (name, value) in &self.input {
            let Some(port) = ports.iter().find(|port| port.name() == name) else {
                let known = ports.iter().map(Port::name).collect::<Vec<_>>().join(", ");
                let message = format!("the graph has no input `{name}`, only [{known}]");
                return Err(Failure::fault(ErrorKind::Input, message));
            };
            let named = |cause: marline::Error| Failure::fault(cause.kind(), format!("in the input `{name}`, {cause}"));
            given.insert(name.clone(), read_value(name, value, port.ty()).map_err(named)?);
        }
        Ok(given)
    }

    /// The types of the missing inputs, with the sizes from `--dim` and from the given inputs in place of symbols.
    fn settle(&self, missing: &[&Port], ports: &[Port], given: &HashMap<String, Tensor>) -> Outcome<Vec<Type>> {
        let types = Diagram::identity(&missing.iter().map(|port| port.ty().clone()).collect::<Vec<_>>())?;
        let axes = ports.iter().filter_map(|port| Some(port.ty().shape().iter().zip(given.get(port.name())?.shape())));
        let mut known: HashMap<Dim, usize> = axes.flatten().map(|(&dim, &size)| (dim, size)).collect();
        known.extend(self.dim.iter().map(|(symbol, size)| (Dim::symbol(symbol), *size)));
        let symbols = types.symbols();
        let unknown = symbols.iter().filter(|symbol| !known.contains_key(&Dim::symbol(symbol)));
        let flags: String = unknown.map(|symbol| format!(" --dim {symbol}=N")).collect();
        if !flags.is_empty() {
            return Err(Failure::fault(
                ErrorKind::Input,
                format!("--random needs the size of each symbol: give{flags}"),
            ));
        }
        let settled = types.substitute(symbols.iter().map(|symbol| (symbol.as_str(), known[&Dim::symbol(symbol)])))?;
        Ok(settled.inputs().iter().map(|port| port.ty().clone()).collect())
    }
}

/// The tensors that a file has for these ports, with a warning for each of its others.
pub fn read_file(path: &Path, ports: &[Port]) -> Outcome<Vec<(String, Tensor)>> {
    let tensors = files::read_inputs(path, ports)?;
    let names: HashSet<&str> = ports.iter().map(Port::name).collect();
    let (inputs, others): (Vec<&str>, Vec<&str>) = tensors.names().partition(|name| names.contains(name));
    for name in others {
        output::warning(format_args!("`{name}` in {} is not an input of the graph", path.display()));
    }
    inputs.into_iter().map(|name| Ok((name.to_owned(), tensors.get(name)?))).collect()
}

pub fn refuse_repeats<T>(flag: &str, assignments: &[(String, T)]) -> Outcome {
    let mut seen = HashSet::new();
    match assignments.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(Failure::Usage(format!("{flag} is given twice for `{name}`"))),
        None => Ok(()),
    }
}

fn read_value(name: &str, value: &str, ty: &Type) -> marline::Result<Tensor> {
    let is_word = value.parse::<f64>().is_ok() || value.to_lowercase().parse::<bool>().is_ok();
    match value {
        _ if is_word => Tensor::from_json(&format!("\"{value}\""), ty),
        _ if value.starts_with(['[', '{', '"']) && !Path::new(value).exists() => Tensor::from_json(value, ty),
        path => files::read_input(path, name, ty),
    }
}
