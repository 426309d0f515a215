// Opening or reading a file costs the page's own thread about half a millisecond, so thousands would freeze it.
const GROUP = 32;

/** Like `Promise.all(items.map(task))`, but a few at a time, and the page can draw in between. */
export async function paced(items, task) {
  const results = [];
  for (let start = 0; start < items.length; start += GROUP) {
    results.push(...(await Promise.all(items.slice(start, start + GROUP).map(task))));
    await nextTask();
  }
  return results;
}

/** Not a timer, which a hidden tab would delay by a second or more. */
function nextTask() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}
