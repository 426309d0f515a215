import { Holdall } from "@holdall/browser";

const [form, fields, progress, status, list] = ["form", "fieldset", "progress", "[role=status]", "ul"].map(
  (selector) => document.querySelector(selector),
);
const report = (error) => (status.textContent = error?.message ?? "");

async function post(path) {
  const response = await fetch(path, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const { url, id } = await (await post("/conversation")).json();
const session = new Holdall({ url, token: async () => (await post("/token")).text() }).session(id);

session.subscribe({
  onFiles: (files) => list.replaceChildren(...[...files.values()].map(row)),
  onState: (_state, error) => report(error),
});

function row(file) {
  const button = document.createElement("button");
  button.textContent = file.source === "upload" ? file.name : file.path;
  button.onclick = () => session.download(file.attachment_id).catch(report);
  const item = document.createElement("li");
  item.append(button);
  return item;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const onChange = () =>
    (progress.value = uploads.reduce((sum, each) => sum + each.progress, 0) / uploads.length);
  const uploads = [...form.files.files].map((file) => session.upload(file, { purpose: "message", onChange }));
  fields.disabled = true;
  try {
    await session.send(form.text.value, { attachments: await Promise.all(uploads.map((each) => each.done)) });
    form.reset();
    report(null);
  } catch (error) {
    report(error);
  }
  fields.disabled = false;
  progress.value = 0;
};
fields.disabled = false;
