// Comforts only: every page works without this.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const usual = isDark ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme === usual ? "" : root.dataset.theme;
}

// Takes one element from another page of the console, in place of its namesake here.
async function refresh(id, address, signal) {
  const page = await (await fetch(address, { signal })).text();
  const fresh = new DOMParser().parseFromString(page, "text/html").getElementById(id);
  if (fresh) document.getElementById(id).replaceChildren(...fresh.childNodes);
  else location.assign(address);
}

function countChoices(form) {
  const boxes = all("[name=ids]", form);
  const every = form.querySelector("[data-all]");
  const update = (event) => {
    if (event?.target === every) boxes.forEach((box) => (box.checked = every.checked));
    const count = boxes.filter((box) => box.checked).length;
    every.checked = count === boxes.length;
    every.indeterminate = count > 0 && !every.checked;
    form.querySelector("output").value = count ? `${count} selected` : "Select messages first";
    all("[data-needs-choice] button", form).forEach((button) => (button.disabled = !count));
  };
  form.addEventListener("change", update);
  addEventListener("pageshow", () => update());
  update();
}

function followSliders(form) {
  let timer, pending;
  form.addEventListener("input", ({ target }) => {
    const slider = target.dataset.sets ? target : form.querySelector(`[data-sets=${target.name}]`);
    const field = form.elements[slider.dataset.sets];
    if (target === slider) field.value = slider.value === slider.max ? "off" : slider.value;
    else slider.value = field.value === "off" ? slider.max : field.value;
    clearTimeout(timer);
    if (!form.checkValidity()) return;
    timer = setTimeout(() => {
      const address = "?" + new URLSearchParams(new FormData(form));
      pending?.abort();
      pending = new AbortController();
      history.replaceState(null, "", address);
      refresh(form.dataset.live, address, pending.signal).catch(() => {});
    }, 150);
  });
}

function onKey(event) {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = all("table.mail tbody tr");
  const row = event.target.closest("tbody tr");
  const step = { j: 1, k: -1 }[event.key];
  const shortcut = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (step) {
    const next = rows[rows.indexOf(row) + step];
    (next?.querySelector("a") ?? next?.querySelector("input"))?.focus();
  } else if (event.key === "x") row?.querySelector("[name=ids]")?.click();
  // On a checkbox, Enter would press the form's first button, such as Spam or Release.
  else if (event.key === "Enter" && event.target.matches("[type=checkbox]")) row?.querySelector("a")?.click();
  else if (shortcut) shortcut.matches("button") ? shortcut.click() : shortcut.focus();
  else return;
  event.preventDefault();
}

addEventListener("DOMContentLoaded", () => {
  all("#theme, [data-all], [data-sets]").forEach((element) => (element.hidden = false));
  document.getElementById("theme").addEventListener("click", switchTheme);
  const current = document.querySelector("header [aria-current]");
  current?.parentElement.scrollTo(current.offsetLeft - innerWidth / 3, 0);
  document.addEventListener("keydown", onKey);
  all("form:has([data-needs-choice])").forEach(countChoices);
  all("[data-live]").forEach(followSliders);
  all("[data-load]").forEach((box) => refresh(box.firstElementChild.id, box.dataset.load).catch(() => {}));
  // Empty fields would only clutter an address that someone may bookmark.
  all("form[role=search]").forEach((form) =>
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    }),
  );
});
