// Finds the binary, which npm has installed as the optional dependency for this platform.
import { createRequire } from "node:module";

/** @returns {string} */
export function binary() {
  const name = `mcp-conform-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "mcp-conform.exe" : "mcp-conform";
  try {
    return createRequire(import.meta.url).resolve(`${name}/${file}`);
  } catch (cause) {
    const help = "install again without `--omit=optional`; if this platform has no package, build from source";
    throw new Error(`the package ${name}, which holds the binary, is not installed\n  help: ${help}`, { cause });
  }
}
