// Talks to mark_panel. Paths are relative, so each carries the token of the page's address.

const GONE = 'mark_panel does not answer. If it has ended, start it again; this page cannot save.';

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error(GONE);
  });
  if (response.ok) return response;
  const { error, conflict } = await response.json();
  throw Object.assign(new Error(error), { conflict });
}

export async function get(path) {
  return (await request(path)).json();
}

export async function post(path, content) {
  const headers = { 'Content-Type': 'application/json' };
  return (await request(path, { method: 'POST', headers, body: JSON.stringify(content) })).json();
}

export async function picture(frame) {
  return createImageBitmap(await (await request(`frames/${frame}`)).blob());
}

/** Wraps `work` so that it never runs twice at once, and runs again if it was called meanwhile. */
export function latestOnly(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}
