//! Which pages hold which tokens: a tree of prefixes, so that texts which start alike share their pages.
//!
//! A node is up to one page of tokens, with a page in each pool. Nodes that no text holds stay until their pages are
//! needed, and then the leaf that has been idle longest goes first.

use std::collections::BTreeSet;

use super::budget::{Share, WINDOW_MARGIN};
use crate::error::{Result, bail};
use crate::pretrained::state::PAGE;

const ROOT: usize = 0;

#[derive(Default)]
struct Node {
    parent: usize,
    children: Vec<usize>,
    /// Those whose keys and values are final. Only the text that made or adopted the node adds to them.
    tokens: Vec<u32>,
    /// For each pool; none where the page has left its window.
    pages: Vec<Option<usize>>,
    /// Texts that pass through it, and for each pool those that still need its page.
    holders: usize,
    users: Vec<usize>,
    last_used: u64,
}

struct Stock {
    window: Option<usize>,
    share: Share,
    size: usize,
    free: Vec<usize>,
}

pub(super) struct Tree {
    nodes: Vec<Node>,
    vacant: Vec<usize>,
    stocks: Vec<Stock>,
    /// The leaves that no text holds, by when they were last used.
    idle: BTreeSet<(u64, usize)>,
    clock: u64,
}

/// One text's hold on the tree.
pub(super) struct Hold {
    path: Vec<usize>,
    /// For each pool, the first node of the path whose page it uses.
    used_from: Vec<usize>,
    /// Positions whose keys and values have been written.
    pub read: usize,
    /// Those of them that the tree knows.
    kept: usize,
}

/// Pages to copy, in each pool from one to the other, before anything else is written.
pub(super) type Copies = Vec<(usize, usize)>;

impl Tree {
    pub fn new(pools: impl Iterator<Item = (Option<usize>, Share)>) -> Tree {
        let stocks = pools.map(|(window, share)| Stock { window, share, size: 0, free: Vec::new() }).collect();
        Tree { nodes: vec![Node::default()], vacant: Vec::new(), stocks, idle: BTreeSet::new(), clock: 0 }
    }

    /// Forgets everything. No earlier hold may be used again.
    pub fn clear(&mut self) {
        *self = Tree::new(self.stocks.iter().map(|stock| (stock.window, stock.share)));
    }

    /// How many pages a pool has given out, and the most that it may.
    pub fn extent(&self, pool: usize) -> (usize, usize) {
        (self.stocks[pool].size, self.stocks[pool].share.most)
    }

    /// A hold that has read as many of these tokens as the tree knows.
    pub fn attach(&mut self, tokens: &[u32]) -> Result<(Hold, Copies)> {
        let (path, known) = self.longest_prefix(tokens);
        let read = self.usable(&path, known);
        self.hold_path(path, &tokens[..read])
    }

    /// A second hold on the tokens that one has kept, which then goes its own way.
    pub fn fork(&mut self, hold: &Hold, tokens: &[u32]) -> Result<(Hold, Copies)> {
        self.hold_path(hold.path.clone(), tokens)
    }

    fn hold_path(&mut self, mut path: Vec<usize>, tokens: &[u32]) -> Result<(Hold, Copies)> {
        let read = tokens.len();
        path.truncate(read.div_ceil(PAGE));
        let mut hold = Hold { path: Vec::new(), used_from: vec![0; self.stocks.len()], read, kept: read };
        let unfinished = path.last().map(|&last| &self.nodes[last]).filter(|_| !read.is_multiple_of(PAGE));
        // The rest of a page is the text's own to write, so it takes a copy unless nothing else has a claim.
        let needs_copy = unfinished.is_some_and(|last| last.holders > 0 || last.tokens.len() > read % PAGE);
        path.iter().for_each(|&node| self.take_hold(&mut hold, node));
        self.slide(&mut hold);
        if !needs_copy {
            return Ok((hold, Vec::new()));
        }
        let source = path[path.len() - 1];
        let copy = self.add_node(self.nodes[source].parent)?;
        self.nodes[copy].tokens = tokens[read / PAGE * PAGE..read].to_vec();
        let copies = self.nodes[source]
            .pages
            .iter()
            .flatten()
            .copied()
            .zip(self.nodes[copy].pages.iter().flatten().copied())
            .collect();
        self.let_go_of_last(&mut hold);
        self.take_hold(&mut hold, copy);
        Ok((hold, copies))
    }

    /// How many of these tokens a text that attached now would have read.
    pub fn known(&self, tokens: &[u32]) -> usize {
        let (path, known) = self.longest_prefix(tokens);
        self.usable(&path, known)
    }

    /// The nodes along the longest known start of these tokens, and its length.
    fn longest_prefix(&self, tokens: &[u32]) -> (Vec<usize>, usize) {
        let mut path = Vec::new();
        let mut known = 0;
        for page in tokens.chunks(PAGE) {
            let shared = |&node: &usize| self.nodes[node].tokens.iter().zip(page).take_while(|(a, b)| a == b).count();
            let children = self.nodes[path.last().copied().unwrap_or(ROOT)].children.iter();
            let Some((count @ 1.., _, node)) =
                children.map(|node| (shared(node), self.nodes[*node].last_used, *node)).max()
            else {
                break;
            };
            path.push(node);
            known += count;
            if count < PAGE {
                break;
            }
        }
        (path, known)
    }

    /// The most of `known` positions after which a text can go on: its windows need their pages.
    fn usable(&self, path: &[usize], mut known: usize) -> usize {
        loop {
            let last_missing = |(pool, stock): (usize, &Stock)| {
                let first = known.saturating_sub(stock.window?) / PAGE;
                (first..known.div_ceil(PAGE)).rfind(|&index| self.nodes[path[index]].pages[pool].is_none())
            };
            match self.stocks.iter().enumerate().filter_map(last_missing).min() {
                Some(index) => known = index * PAGE,
                None => return known,
            }
        }
    }

    /// Makes room for positions up to `length`.
    pub fn reserve(&mut self, hold: &mut Hold, length: usize) -> Result<()> {
        while hold.path.len() * PAGE < length {
            let node = self.add_node(hold.path.last().copied().unwrap_or(ROOT))?;
            self.take_hold(hold, node);
        }
        Ok(())
    }

    /// A hold's pages in one pool. Those that nothing will read are zero.
    pub fn pages(&self, hold: &Hold, pool: usize) -> Vec<i64> {
        hold.path.iter().map(|&node| self.nodes[node].pages[pool].unwrap_or(0) as i64).collect()
    }

    /// Says that these are the tokens at the positions that count, and forgets any that were read after them.
    pub fn keep(&mut self, hold: &mut Hold, tokens: &[u32]) {
        for (position, &token) in tokens.iter().enumerate().skip(hold.kept) {
            self.nodes[hold.path[position / PAGE]].tokens.push(token);
        }
        hold.read = tokens.len();
        hold.kept = tokens.len();
        self.slide(hold);
    }

    pub fn release(&mut self, mut hold: Hold) {
        while !hold.path.is_empty() {
            self.let_go_of_last(&mut hold);
        }
    }

    /// As [`release`](Self::release), but what no other text has a claim to is forgotten at once.
    pub fn discard(&mut self, mut hold: Hold) {
        while let Some(&last) = hold.path.last() {
            self.let_go_of_last(&mut hold);
            if self.idle.remove(&(self.nodes[last].last_used, last)) {
                self.remove(last);
            }
        }
    }

    /// Gives up the pages that have left their windows.
    fn slide(&mut self, hold: &mut Hold) {
        for pool in 0..self.stocks.len() {
            let Some(window) = self.stocks[pool].window else { continue };
            while hold.used_from[pool] < hold.kept.saturating_sub(window.saturating_add(WINDOW_MARGIN)) / PAGE {
                self.stop_using(hold.path[hold.used_from[pool]], pool);
                hold.used_from[pool] += 1;
            }
        }
    }

    /// A page that is out of the window of every text that holds its node is freed at once.
    fn stop_using(&mut self, node: usize, pool: usize) {
        let node = &mut self.nodes[node];
        node.users[pool] -= 1;
        if node.users[pool] == 0 && node.holders > 0 {
            self.stocks[pool].free.extend(node.pages[pool].take());
        }
    }

    fn take_hold(&mut self, hold: &mut Hold, index: usize) {
        let node = &mut self.nodes[index];
        self.idle.remove(&(node.last_used, index));
        self.clock += 1;
        node.last_used = self.clock;
        node.holders += 1;
        node.users.iter_mut().for_each(|users| *users += 1);
        hold.path.push(index);
    }

    fn let_go_of_last(&mut self, hold: &mut Hold) {
        let Some(index) = hold.path.pop() else { return };
        self.clock += 1;
        self.nodes[index].last_used = self.clock;
        self.nodes[index].holders -= 1;
        for pool in (0..self.stocks.len()).filter(|&pool| hold.used_from[pool] <= hold.path.len()) {
            self.stop_using(index, pool);
        }
        if self.nodes[index].tokens.is_empty() { self.remove(index) } else { self.note_if_idle(index) }
    }

    fn note_if_idle(&mut self, index: usize) {
        let node = &self.nodes[index];
        if index != ROOT && node.holders == 0 && node.children.is_empty() {
            self.idle.insert((node.last_used, index));
        }
    }

    /// Takes out a leaf that nothing holds.
    fn remove(&mut self, index: usize) {
        let node = std::mem::take(&mut self.nodes[index]);
        self.stocks.iter_mut().zip(node.pages).for_each(|(stock, page)| stock.free.extend(page));
        self.nodes[node.parent].children.retain(|&child| child != index);
        self.vacant.push(index);
        self.note_if_idle(node.parent);
    }

    /// A child of a node that is held.
    fn add_node(&mut self, parent: usize) -> Result<usize> {
        let pages = (0..self.stocks.len()).map(|pool| self.take_page(pool).map(Some)).collect::<Result<_>>()?;
        let index = self.vacant.pop().unwrap_or(self.nodes.len());
        if index == self.nodes.len() {
            self.nodes.push(Node::default());
        }
        self.nodes[index] = Node { parent, pages, users: vec![0; self.stocks.len()], ..Node::default() };
        self.nodes[parent].children.push(index);
        Ok(index)
    }

    fn take_page(&mut self, pool: usize) -> Result<usize> {
        loop {
            let Stock { share, size, free, .. } = &mut self.stocks[pool];
            if let Some(page) = free.pop() {
                return Ok(page);
            }
            if *size < if self.idle.is_empty() { share.most } else { share.retained } {
                *size += 1;
                return Ok(*size - 1);
            }
            let Some((_, oldest)) = self.idle.pop_first() else { bail!(Limit, "the cache has no page left") };
            self.remove(oldest);
        }
    }
}
