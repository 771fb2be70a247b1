/** Arranges a run's scopes and launches as a tree, and lays that out in rows. */

import type { Launch, Run, Scopes } from "../data";

export interface Branch {
  /** As `at` spells it. The root and the time outside all launches have none. */
  id: string;
  label: string;
  name: string;
  ms: number;
  row?: Launch;
  parent?: Branch;
  /** The slowest comes first. */
  children: Branch[];
}

export interface Cell {
  branch: Branch;
  depth: number;
  /** These are parts of the whole width. */
  left: number;
  width: number;
}

export const NO_SCOPE = "(no scope)";

/** Returns the root, and every branch by its id. */
export function treeOf(run: Run, scopes: Scopes): [Branch, Map<string, Branch>] {
  const root: Branch = { id: "", label: "all", name: run.title, ms: run.total_ms, children: [] };
  const byId = new Map<string, Branch>();
  const add = (parent: Branch, own: Omit<Branch, "children">) => {
    const branch: Branch = { ...own, parent, children: [] };
    if (own.ms > 0) parent.children.push(branch);
    byId.set(own.id, branch);
    return branch;
  };
  const branches: Branch[] = [];
  for (const [scope, name] of scopes.names.entries()) {
    const label = name.slice(name.lastIndexOf("/") + 1);
    branches.push(
      add(branches[scopes.parents[scope]] ?? root, {
        id: `scope:${name}`,
        label,
        name,
        ms: scopes.ms[scope],
      }),
    );
  }
  const scopeOf = (row: Launch) => branches[scopes.of_node[row.nodes[0]]];
  const ms = run.rows.reduce((sum, row) => (scopeOf(row) ? sum : sum + row.ms), 0);
  const unscoped = add(root, { id: NO_SCOPE, label: NO_SCOPE, name: NO_SCOPE, ms });
  for (const row of run.rows) {
    const scope = scopeOf(row) ?? unscoped;
    const label = row.name.replace(`${scope.name}/`, "");
    add(scope, { id: `launch:${row.launch}`, label, name: row.name, ms: row.ms, row });
  }
  for (const branch of [root, ...byId.values()]) branch.children.sort((a, b) => b.ms - a.ms);
  return [root, byId];
}

export const ancestorsOf = (branch: Branch): Branch[] =>
  branch.parent ? [...ancestorsOf(branch.parent), branch.parent] : [];

/** Gives `top` and what it is in the whole width. A branch with less than `least` of that is left out. */
export function cellsOf(top: Branch, least: number): Cell[] {
  const cells = ancestorsOf(top).map((branch, depth): Cell => ({ branch, depth, left: 0, width: 1 }));
  const place = (branch: Branch, depth: number, left: number) => {
    const width = branch.ms / top.ms;
    if (width < least) return;
    cells.push({ branch, depth, left, width });
    let start = left;
    for (const child of branch.children) {
      place(child, depth + 1, start);
      start += child.ms / top.ms;
    }
  };
  place(top, cells.length, 0);
  return cells;
}
