// Runs the engine and hands on its report. index.d.ts documents the exports.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { binary } from "./binary.js";

/** @import * as api from "./index.d.ts" */

export class ConformError extends Error {
  /**
   * @param {number | null} status
   * @param {string} stderr
   */
  constructor(status, stderr) {
    super(`mcp-conform gave no verdict (exit status ${status})\n${stderr}`.trim());
    this.name = "ConformError";
    this.status = status;
  }
}

/** @type {typeof api.conform} */
export async function conform({ cwd, signal, ...options } = {}) {
  signal?.throwIfAborted();
  const engine = spawn(binary(), ["run", "--format=json", ...argumentsOf(options)], {
    cwd,
    stdio: ["ignore", "pipe", "pipe"],
  });
  // Not `spawn`'s own `signal`, which would reject before the engine has stopped the server.
  const stop = () => engine.kill();
  signal?.addEventListener("abort", stop);
  const ended = Promise.all([once(engine, "close"), text(engine.stdout), text(engine.stderr)]);
  const [[status], stdout, stderr] = await ended.finally(() => signal?.removeEventListener("abort", stop));
  signal?.throwIfAborted();
  const report = verdict(status, stdout);
  if (!report) throw new ConformError(status, stderr);
  process.stderr.write(stderr);
  return report;
}

/** @type {typeof api.registerChecks} */
export async function registerChecks(test, options) {
  const report = await conform(options);
  for (const result of report.results) {
    test(`${result.id} [${result.revision}]`, (context) => {
      // A stack would only point at this file.
      if (result.red) throw Object.assign(new Error(result.text), { stack: `Error: ${result.text}` });
      if (result.status === "skip") context.skip(result.message);
      else if (result.status === "known") context.skip(`in the baseline: ${result.message}`);
      else if (result.origin) console.warn(`${result.status.toUpperCase()} ${result.id} comes with ${result.origin.sdk}`);
      else if (result.text) console.warn(result.text);
    });
  }
  return report;
}

/**
 * @param {Omit<api.Options, "cwd" | "signal">} options
 * @returns {string[]}
 */
function argumentsOf({ cmd, url, config, env = {}, expectTools, cases, baseline, failOn, args = [], ...unknown }) {
  // A misspelt expectation would otherwise go unchecked, and the run be green.
  const [misspelt] = Object.keys(unknown);
  if (misspelt) throw new TypeError(`mcp-conform has no option \`${misspelt}\`; pass other options in \`args\``);
  const values = {
    cmd: typeof cmd === "string" ? cmd : undefined,
    url,
    config,
    env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
    "expect-tool": expectTools,
    cases,
    baseline,
    "fail-on": failOn,
  };
  const named = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => `--${name}=${one}`));
  return [...named, ...[args].flat(), ...(Array.isArray(cmd) ? ["--", ...cmd] : [])];
}

/**
 * The report, if it agrees with the exit status. A run that could not be made may print one too, with nothing red in it.
 * @param {number | null} status
 * @param {string} stdout
 * @returns {api.Report | undefined}
 */
function verdict(status, stdout) {
  try {
    const report = /** @type {api.Report} */ (JSON.parse(stdout));
    return status === Number(report.results.some((result) => result.red)) ? report : undefined;
  } catch {
    return undefined;
  }
}
