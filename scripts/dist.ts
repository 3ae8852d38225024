import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';

export interface DistFile {
  readonly path: string;
  readonly text: string;
}

export const TYPES_DIRECTORY: string = resolve('dist/types');

/** Leaves exactly these files, and the declarations. Unchanged ones are not touched: a local run may be using them. */
export function syncDist(files: readonly DistFile[]): void {
  for (const { path, text } of files) {
    if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  }
  const current = new Set(files.map(({ path }) => resolve(path)));
  for (const entry of readdirSync(resolve('dist'), { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile() && !current.has(path) && !path.startsWith(TYPES_DIRECTORY + sep)) rmSync(path, { force: true });
  }
}
