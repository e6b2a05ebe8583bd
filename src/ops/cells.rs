//! Layers that remember a text in a tensor of fixed size, a *cell*.
//!
//! Tokens are taken in order. Each reads one cell and writes one, so a single op serves many texts, and can leave a
//! text's earlier states where they are.

use super::gather::Combine;
use super::pages::for_each_token;
use super::prelude::*;

/// Scans the tokens. `step` is given a token's cell and its row of each sequence, and gives the new cell and a result.
fn through_cells<'g>(
    name: &str,
    cells: Wire<'g>,
    [reads, writes]: [Wire<'g>; 2],
    sequences: &[Wire<'g>],
    step: impl for<'i> FnOnce(Wire<'i>, &[Wire<'i>]) -> [Wire<'i>; 2],
) -> Vec<Wire<'g>> {
    let g = Builder::new();
    let all = g.input("cells", cells.ty());
    let [read, write] = ["read", "write"].map(|name| g.input(name, "i64[]"));
    let row = |(index, sequence): (usize, &Wire)| {
        g.input(&format!("row{index}"), sequence.ty().with_shape(&sequence.shape()[1..]))
    };
    let rows: Vec<Wire> = sequences.iter().enumerate().map(row).collect();
    let [cell, y] = step(all.gather(read, 0), &rows);
    let place = write.reshape(vec![Dim::ONE; all.rank()]);
    let written = all.scatter_along_axis(place, cell.unsqueeze(0), 0, Combine::Replace);
    match g.finish([("written", written), ("y", y)]) {
        Ok(body) => cells.builder().root().scan(&body.define(name), &[cells], &[&[reads, writes], sequences].concat()),
        Err(mistake) => vec![cells.builder().fail(mistake); 2],
    }
}

fn expect(operand: &Type, like: &Type, shape: &[Dim], what: &str) -> Result<()> {
    let wanted = like.with_shape(shape);
    ensure!(*operand == wanted, Shape, "needs its {what} as {wanted}, not {operand}");
    Ok(())
}

/// The number of tokens. The first three operands are the cells, and which of them each token reads and writes.
fn token_count(check: &mut Check, operands: &[Type]) -> Result<Dim> {
    ensure!(operands[0].dtype().is_float(), DType, "needs cells of floats, not {}", operands[0].dtype());
    let tokens = operands[3].shape().first().copied().unwrap_or(Dim::ONE);
    for_each_token(check, &operands[1], tokens, "reads")?;
    for_each_token(check, &operands[2], tokens, "writes")?;
    Ok(tokens)
}

op!(pub(crate) RecurrentConv "recurrent_conv" {});

impl Rule for RecurrentConv {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        results[1].count() * operands[4].shape()[0] * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        5..=5
    }

    fn result_count(&self) -> usize {
        2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (tokens, cells) = (token_count(check, operands)?, &operands[0]);
        let &[_, earlier, channels] = cells.shape() else {
            bail!(Shape, "needs cells [cells, taps - 1, channels], not {cells}")
        };
        expect(&operands[3], cells, &[tokens, channels], "input")?;
        expect(&operands[4], cells, &[earlier + 1, channels], "filters")?;
        Ok(vec![cells.clone(), operands[3].clone()])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let scanned = through_cells("shift", operands[0], [operands[1], operands[2]], &[operands[3]], |cell, rows| {
            let window = cell.concat(rows[0].unsqueeze(0), 0);
            [window.narrow(0, 1, cell.dim(0)), window]
        });
        vec![scanned[0], (scanned[1] * operands[4]).sum(1)]
    }
}

op!(pub(crate) RecurrentAttention "recurrent_attention" {});

impl Rule for RecurrentAttention {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        results[1].count() * operands[0].shape()[2] * if operands.len() == 8 { 7 } else { 5 }
    }

    fn arity(&self) -> RangeInclusive<usize> {
        7..=8
    }

    fn result_count(&self) -> usize {
        2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (tokens, cells) = (token_count(check, operands)?, &operands[0]);
        let (&[_, heads, key_size, value_size], &[_, groups, _]) = (cells.shape(), operands[3].shape()) else {
            bail!(Shape, "needs cells [cells, heads, key size, value size] and queries [tokens, groups, key size]")
        };
        check.require(groups, Relation::AtLeast, Dim::ONE, "at least one head of keys")?;
        check.require(groups, Relation::Divides, heads, "heads of keys that divide the heads of values")?;
        expect(&operands[3], cells, &[tokens, groups, key_size], "queries")?;
        expect(&operands[4], cells, &[tokens, groups, key_size], "keys")?;
        expect(&operands[5], cells, &[tokens, heads, value_size], "values")?;
        for (gate, what) in operands[6..].iter().zip(["decays", "rates"]) {
            expect(gate, cells, &[tokens, heads], what)?;
        }
        Ok(vec![cells.clone(), operands[5].clone()])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (heads, [tokens, groups, size]) = (operands[0].dim(1), operands[3].shape_n());
        let columns = |x: Wire<'g>| {
            x.unsqueeze(2).broadcast((tokens, groups, heads.floor_div(groups), size)).reshape((tokens, heads, size, 1))
        };
        let mut sequences = vec![columns(operands[3]), columns(operands[4]), operands[5]];
        sequences.extend(operands[6..].iter().map(|gate| gate.unsqueeze(2)));
        through_cells("remember", operands[0], [operands[1], operands[2]], &sequences, |cell, rows| {
            let (q, k, v) = (rows[0], rows[1], rows[2]);
            let faded = cell * rows[3].unsqueeze(2);
            let news = rows.get(4).map_or(v, |&rate| (v - (faded * k).sum(1)) * rate);
            let cell = faded + k * news.unsqueeze(1);
            [cell, (cell * q).sum(1)]
        })
    }
}
