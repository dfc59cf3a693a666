// The list of processes and their threads. Each filters the page.

import { byId, choice, element } from "./dom.js";
import { counted, percent } from "./format.js";
import { sum } from "./strip.js";

const MOST_THREAD_ROWS = 500;

/**
 * @param {Profile} profile
 * @param {number} process
 */
export function processName({ processes, runs }, process) {
  const { name, pid, run } = processes[process];
  return `${name || "process"} ${pid}${runs > 1 ? `, run ${run + 1}` : ""}`;
}

/**
 * @param {Profile} profile
 * @param {number} thread
 */
export function threadName({ threads }, thread) {
  return `${threads[thread].name || "thread"} ${threads[thread].tid}`;
}

/**
 * @param {import("./state.js").Store} store
 * @param {View} view
 */
export function drawThreads(store, { profile, figures, state }) {
  const all = sum(figures.threads);
  const processes = profile.processes.map((_, id) => ({ id, time: 0, threads: /** @type {number[]} */ ([]) }));
  profile.threads.forEach(({ process }, thread) => {
    if (figures.threads[thread] === 0 && thread !== state.thread) return;
    processes[process].time += figures.threads[thread];
    processes[process].threads.push(thread);
  });
  /** @type {(filter: "process" | "thread", id: number, name: string, time: number) => () => HTMLElement} */
  const row = (filter, id, name, time) => () => {
    const made = choice(store, filter, id, element("span", "label", name), element("b", "", percent(time, all)));
    made.className = filter;
    made.title = name;
    made.style.setProperty("--share", percent(time, all));
    return made;
  };
  const rows = processes.filter((p) => p.threads.length > 0).sort((a, b) => b.time - a.time).flatMap((p) => [
    row("process", p.id, processName(profile, p.id), p.time),
    ...p.threads.sort((a, b) => figures.threads[b] - figures.threads[a])
      .map((thread) => row("thread", thread, threadName(profile, thread), figures.threads[thread])),
  ]);
  const more = rows.length - MOST_THREAD_ROWS;
  byId("threads").replaceChildren(
    ...rows.slice(0, MOST_THREAD_ROWS).map((make) => make()),
    ...(more > 0 ? [element("p", "dim", `${counted(more, "smaller row")} left out`)] : []),
  );
}
