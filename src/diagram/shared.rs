//! The graph behind a diagram, which composition leaves lax until its boxes are first read.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::Graph;

/// Exactly one of the two holds the graph.
pub(super) struct SharedGraph {
    settled: OnceLock<Graph>,
    lax: Mutex<Option<Graph>>,
}

impl SharedGraph {
    pub fn settled(graph: Graph) -> SharedGraph {
        SharedGraph { settled: OnceLock::from(graph), lax: Mutex::new(None) }
    }

    pub fn lax(graph: Graph) -> SharedGraph {
        SharedGraph { settled: OnceLock::new(), lax: Mutex::new(Some(graph)) }
    }

    pub fn get(&self) -> &Graph {
        self.settled.get_or_init(|| {
            let lax = self.lax.lock().unwrap_or_else(PoisonError::into_inner).take();
            let mut graph = lax.expect("a graph that is not settled is lax");
            graph.settle();
            graph
        })
    }

    pub fn get_mut(&mut self) -> &mut Graph {
        self.get();
        self.settled.get_mut().expect("reading a graph settles it")
    }

    /// Reads the ports alone, which needs no settling.
    pub fn with_ports<T>(&self, read: impl Fn(&Graph) -> T) -> T {
        let of_lax = self.lax.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(&read);
        of_lax.unwrap_or_else(|| read(self.get()))
    }

    /// The graph as it is, to be glued further.
    pub fn into_inner(self) -> Graph {
        let lax = self.lax.into_inner().unwrap_or_else(PoisonError::into_inner);
        lax.or(self.settled.into_inner()).expect("a graph is lax or settled")
    }
}

impl Clone for SharedGraph {
    fn clone(&self) -> SharedGraph {
        SharedGraph::settled(self.get().clone())
    }
}
