//! Packing weights for kernels: one tensor at a time, at the width that it is stored in, and each only once.

use std::collections::HashMap;
use std::sync::Arc;

use super::convolution::{Geometry, Packed};
use super::routed::Matrix;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::conv::Reuse;
use crate::backend::native::kernels::matmul::blocks::BlockPanels;
use crate::backend::native::kernels::matmul::integer::BytePanels;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::quantized::Codes;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::blocks::Format;
use crate::error::{Result, error};
use crate::interpreter::ConstantKey;
use crate::interpreter::fusion::OpGroup;
use crate::types::Dim;

/// The rows of a table, where they are to be found.
#[derive(Clone)]
pub(super) enum Table {
    Plain(Value),
    /// A product has packed its transpose.
    Columns(Arc<Panels>),
    Codes(Arc<Codes>),
    Scales(Arc<Codes>),
    Blocks(Arc<BlockPanels>),
}

/// Each method takes an op's constant operands out of its group, or gives `None` if they are not constants.
pub(super) struct Packer {
    cpu: Arc<Cpu>,
    arena: Arena,
    panels: HashMap<ConstantKey, Arc<Panels>>,
    codes: HashMap<[ConstantKey; 2], Arc<Codes>>,
    blocks: HashMap<(ConstantKey, &'static Format), Arc<BlockPanels>>,
    stacks: HashMap<(ConstantKey, Option<&'static Format>), Arc<[Matrix]>>,
    bytes: HashMap<ConstantKey, Arc<BytePanels>>,
    filters: HashMap<(ConstantKey, Geometry), Arc<Packed>>,
    tables: HashMap<ConstantKey, Table>,
}

impl Packer {
    pub fn new(cpu: Arc<Cpu>) -> Packer {
        let (panels, codes, blocks, stacks, bytes, filters, tables) = Default::default();
        Packer { cpu, arena: Arena::default(), panels, codes, blocks, stacks, bytes, filters, tables }
    }

    /// The right factor of a `matmul`.
    pub fn panels(&mut self, group: &mut OpGroup<Value>, op: usize) -> Result<Option<Arc<Panels>>> {
        let Some(key) = group.constant_key(op, 1) else { return Ok(None) };
        if !self.panels.contains_key(&key) {
            let panels = Arc::new(Panels::new(&self.cpu, &mut self.arena, &read(group, op, 1)?)?);
            self.tables.extend(key.untransposed().map(|table| (table, Table::Columns(panels.clone()))));
            self.panels.insert(key.clone(), panels);
        }
        group.omit(op, 1);
        Ok(self.panels.get(&key).cloned())
    }

    /// The codes and scales of a `quantized_matmul`.
    pub fn codes(&mut self, group: &mut OpGroup<Value>, op: usize) -> Result<Option<Arc<Codes>>> {
        let Some(key) = group.constant_key(op, 1).zip(group.constant_key(op, 2)).map(<[_; 2]>::from) else {
            return Ok(None);
        };
        if !self.codes.contains_key(&key) {
            let codes = Arc::new(Codes::new(&self.cpu, &mut self.arena, read(group, op, 1)?, read(group, op, 2)?)?);
            self.tables.insert(key[0].clone(), Table::Codes(codes.clone()));
            self.tables.insert(key[1].clone(), Table::Scales(codes.clone()));
            self.codes.insert(key.clone(), codes);
        }
        group.omit(op, 1);
        group.omit(op, 2);
        Ok(self.codes.get(&key).cloned())
    }

    /// The blocks of a `block_matmul`.
    pub fn blocks(
        &mut self,
        group: &mut OpGroup<Value>,
        op: usize,
        format: &'static Format,
    ) -> Result<Option<Arc<BlockPanels>>> {
        let Some(key) = group.constant_key(op, 1).map(|key| (key, format)) else { return Ok(None) };
        if !self.blocks.contains_key(&key) {
            let panels = Arc::new(BlockPanels::new(&self.cpu, &mut self.arena, format, read(group, op, 1)?)?);
            self.tables.insert(key.0.clone(), Table::Blocks(panels.clone()));
            self.blocks.insert(key.clone(), panels);
        }
        group.omit(op, 1);
        Ok(self.blocks.get(&key).cloned())
    }

    /// The matrices of a `routed_matmul`.
    pub fn stack(
        &mut self,
        group: &mut OpGroup<Value>,
        format: Option<&'static Format>,
    ) -> Result<Option<Arc<[Matrix]>>> {
        let Some(key) = group.constant_key(0, 1).map(|key| (key, format)) else { return Ok(None) };
        if !self.stacks.contains_key(&key) {
            let stack = read(group, 0, 1)?;
            let pack = |index| Matrix::pack(&self.cpu, &mut self.arena, format, &stack, index);
            self.stacks.insert(key.clone(), (0..stack.shape[0]).map(pack).collect::<Result<_>>()?);
        }
        group.omit(0, 1);
        Ok(self.stacks.get(&key).cloned())
    }

    /// The right factor of an `integer_matmul`, which is a matrix.
    pub fn bytes(&mut self, group: &mut OpGroup<Value>) -> Result<Option<Arc<BytePanels>>> {
        let Some(key) = group.constant_key(0, 1) else { return Ok(None) };
        if !self.bytes.contains_key(&key) {
            let matrix = read(group, 0, 1)?;
            let shape = [1, matrix.shape[0], matrix.shape[1]];
            let panels = BytePanels::new(&self.cpu, &mut self.arena, matrix.broadcast(&shape).permuted(&[2, 0, 1]))?;
            self.bytes.insert(key.clone(), Arc::new(panels));
        }
        group.omit(0, 1);
        Ok(self.bytes.get(&key).cloned())
    }

    /// The filters of a convolution.
    pub fn filters(&mut self, group: &mut OpGroup<Value>, geometry: &Geometry) -> Result<Option<Arc<Packed>>> {
        let is_empty = group.ops()[0].signature().operand_types()[1].count() == 0.into();
        let Some(key) = group.constant_key(0, 1).filter(|_| !is_empty) else { return Ok(None) };
        let key = (key, geometry.clone());
        if !self.filters.contains_key(&key) {
            let result = group.ops()[0].signature().result_types()[0].with_dim(1, Dim::ONE);
            let places = result.shape().iter().filter_map(|size| size.constant()).fold(1, i64::saturating_mul);
            let filters =
                geometry.pack(&self.cpu, &mut self.arena, read(group, 0, 1)?, Reuse::for_runs(places as usize))?;
            self.filters.insert(key.clone(), Arc::new(filters));
        }
        group.omit(0, 1);
        Ok(self.filters.get(&key).cloned())
    }

    /// The table of a `gather`. Products are compiled first, so one that is tied to it has packed it by now.
    pub fn table(&mut self, group: &mut OpGroup<Value>) -> Result<Option<Table>> {
        let Some(key) = group.constant_key(0, 0) else { return Ok(None) };
        let dtype = group.ops()[0].signature().operand_types()[0].dtype();
        let is_usable = |table: &Table| !matches!(table, Table::Scales(_)) || dtype.is_half();
        if !self.tables.get(&key).is_some_and(is_usable) {
            self.tables.insert(key.clone(), Table::Plain(read(group, 0, 0)?));
        }
        group.omit(0, 0);
        Ok(self.tables.get(&key).cloned())
    }
}

/// The value has come through the backend that is being prepared, which may be someone else's around this one.
fn read(group: &OpGroup<Value>, op: usize, operand: usize) -> Result<Value> {
    let ty = &group.ops()[op].signature().operand_types()[operand];
    let fits = |value: &Value| {
        [value.dtype, value.dtype.widened()].contains(&ty.dtype())
            && ty.sizes().is_some_and(|sizes| value.shape[..] == sizes)
    };
    let value = group.read_constant(op, operand)?.filter(fits);
    value.ok_or_else(|| error!(Backend, "the backend gave something else for a constant of {ty}"))
}
