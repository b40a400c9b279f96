//! A graph that is given switch by switch, host by host and link by link.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::table;
use crate::machine::family::Item;
use crate::machine::item::{Fields, Switches, lists_as_text, lists_as_toml, name, read_each};
use crate::machine::units::Unit;
use crate::machine::{Located, Problem, normal, number, quoted};
use crate::network::rhinet::{
    Cable, Generation, Graph, Host, Link, MOST_HOSTS, MOST_SWITCHES, PORTS,
};

impl Item {
    fn cable(&self) -> Result<Cable, Problem> {
        let quantity = |key: &str, unit: Unit, range: RangeInclusive<f64>| {
            let Some(text) = self.get(key) else { return Ok(None) };
            let refuse = |why: String| format!("{key} cannot be {}: {why}", quoted(text));
            let (value, symbol) = (unit.parse(text).map_err(refuse)?, unit.symbol());
            let bounds =
                format!("it must be from {}{symbol} to {}{symbol}", range.start(), range.end());
            if range.contains(&value) { Ok(Some(value)) } else { Err(refuse(bounds)) }
        };
        let rate = quantity("rate", Unit::MegabytesASecond, table::RATES)?;
        Ok(Cable { rate, metres: quantity("length", Unit::Metres, table::LENGTHS)? })
    }
}

struct Reader {
    graph: Graph,
    switches: Switches,
    ports_used: Vec<usize>,
    link_names: BTreeSet<String>,
    /// The pairs of switches that a link joins.
    joined: BTreeSet<[u32; 2]>,
}

pub(super) fn read(
    [switches, hosts, links]: &[Vec<Item>; 3],
    usual: Generation,
) -> Result<Graph, Located> {
    let (graph, link_names, joined) = Default::default();
    let (known, ports_used) = (Switches::read(switches, MOST_SWITCHES)?, vec![0; switches.len()]);
    let mut reader = Reader { graph, switches: known, ports_used, link_names, joined };
    read_each(hosts, |item| reader.hosts(item, usual))?;
    read_each(links, |item| reader.link(item))?;
    let graph = Graph { switches: reader.switches.names, ..reader.graph };
    if graph.hosts.is_empty() {
        let example = "hosts = [{ switch = \"core\", count = 4 }]";
        return Err(format!("the topology has no host; list some, as in {example}").into());
    }
    match island(&graph) {
        None => Ok(graph),
        Some((lost, main)) => {
            let (lost_name, main) = (&graph.switches[lost], &graph.switches[main]);
            let problem = format!(
                "switch `{lost_name}` is on an island: no links lead from it to `{main}`; add one"
            );
            Err(Located { offset: switches[lost].offset, problem })
        }
    }
}

impl Reader {
    fn hosts(&mut self, item: &Item, usual: Generation) -> Result<(), Problem> {
        item.only("a group of hosts", &["switch", "count", "interface", "rate", "length"])?;
        let count = number("count", item.get("count").unwrap_or("1"), 1..=MOST_HOSTS)?;
        let generation = match item.get("interface").map(normal).as_deref() {
            None => usual,
            Some("rhinet1" | "1") => Generation::First,
            Some("rhinet2" | "2") => Generation::Second,
            Some(other) => {
                return Err(format!("interface is rhinet1 or rhinet2, not {}", quoted(other)));
            }
        };
        let host =
            Host { switch: self.plug(item, "switch", count)?, generation, cable: item.cable()? };
        self.graph.hosts.extend(std::iter::repeat_n(host, count));
        if self.graph.hosts.len() > MOST_HOSTS {
            return Err(format!("a network can have at most {MOST_HOSTS} hosts"));
        }
        Ok(())
    }

    fn link(&mut self, item: &Item) -> Result<(), Problem> {
        item.only("a link", &["from", "to", "name", "rate", "length"])?;
        let ends = [self.plug(item, "from", 1)?, self.plug(item, "to", 1)?];
        let [from, to] = ends.map(|end| &self.switches.names[end as usize]);
        let own = item.get("name").map(name).transpose()?;
        let known_as = own.clone().unwrap_or_else(|| format!("{from}-{to}"));
        if from == to {
            return Err(format!("this link joins `{from}` to itself; lead it to another switch"));
        } else if !self.joined.insert([ends[0].min(ends[1]), ends[0].max(ends[1])]) && own.is_none()
        {
            return Err(format!(
                "the link between `{from}` and `{to}` is given twice; keep one, or give a second \
                 cable a name"
            ));
        } else if !self.link_names.insert(known_as.clone()) {
            return Err(format!("the link name `{known_as}` is given twice; change one"));
        }
        self.graph.links.push(Link { ends, name: own, cable: item.cable()? });
        Ok(())
    }

    /// Takes ports of the switch that an item's `key` names.
    fn plug(&mut self, item: &Item, key: &str, ports: usize) -> Result<u32, Problem> {
        let (switch, name) = self.switches.find(item, key)?;
        let used = &mut self.ports_used[switch];
        *used += ports;
        if *used > PORTS {
            return Err(format!(
                "this needs a ninth port of switch `{name}`, which has {PORTS}; use another switch"
            ));
        }
        Ok(switch as u32)
    }
}

/// A switch outside the largest connected part, and one inside it.
fn island(graph: &Graph) -> Option<(usize, usize)> {
    let count = graph.switches.len();
    let mut leaders: Vec<usize> = (0..count).collect();
    let find = |leaders: &mut Vec<usize>, mut switch: usize| {
        while leaders[switch] != switch {
            leaders[switch] = leaders[leaders[switch]];
            switch = leaders[switch];
        }
        switch
    };
    for link in &graph.links {
        let [a, b] = link.ends.map(|end| find(&mut leaders, end as usize));
        leaders[a.max(b)] = a.min(b);
    }
    let mut sizes = vec![0; count];
    (0..count).for_each(|switch| sizes[find(&mut leaders, switch)] += 1);
    let main = (0..count).rev().max_by_key(|&switch| sizes[switch])?;
    Some(((0..count).find(|&switch| find(&mut leaders, switch) != main)?, main))
}

/// The items of each list that read back to `graph`.
fn fields(graph: &Graph, usual: Generation) -> [Vec<Fields>; 3] {
    let switch = |number: u32| graph.switches[number as usize].clone();
    let with_cable = |fields: [(&'static str, Option<String>); 3], cable: Cable| {
        let rate = ("rate", cable.rate.map(|rate| format!("{rate}MB/s")));
        let length = ("length", cable.metres.map(|metres| format!("{metres}m")));
        let all = fields.into_iter().chain([rate, length]);
        all.filter_map(|(key, value)| Some((key, value?))).collect()
    };
    let hosts = graph.hosts.chunk_by(Host::eq).map(|group| {
        let Host { switch: own, generation, cable } = group[0];
        let interface = (generation != usual).then(|| format!("rhinet{}", generation as u8 + 1));
        let count = Some(group.len().to_string());
        with_cable(
            [("switch", Some(switch(own))), ("count", count), ("interface", interface)],
            cable,
        )
    });
    let links = graph.links.iter().map(|Link { ends, name, cable }| {
        let [from, to] = ends.map(|end| Some(switch(end)));
        with_cable([("from", from), ("to", to), ("name", name.clone())], *cable)
    });
    let switches = graph.switches.iter().map(|name| vec![("name", name.clone())]);
    [switches.collect(), hosts.collect(), links.collect()]
}

pub(super) fn as_text(graph: &Graph, usual: Generation) -> String {
    lists_as_text(&fields(graph, usual))
}

pub(super) fn as_toml(graph: &Graph, usual: Generation) -> String {
    lists_as_toml(&fields(graph, usual))
}
