// Drives headless Chromium for the tests. Each line of input is a step, as a JSON array; each gets a line of JSON back.
import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

const browser = await puppeteer.launch({ executablePath: process.argv[2], pipe: true, args: ["--no-sandbox", "--disable-gpu"] });
process.on("SIGTERM", () => browser.close().then(() => process.exit()));
const page = await browser.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
let expectedQuestion;
page.on("dialog", (dialog) => {
  if (expectedQuestion && dialog.message().includes(expectedQuestion)) return dialog.accept();
  faults.push(`a dialog opened: ${dialog.message()}`);
  return dialog.dismiss();
});
// The page itself tells of a refusal or a lost server.
page.on("console", (message) => message.type() === "error" && !/409|ERR_CONN|ERR_INCOMPLETE/.test(message.text()) && faults.push(message.text()));
await page.setViewport({ width: 1180, height: 760 });

const steps = {
  open: (url) => page.goto(url),
  click: (selector) => page.locator(selector).click(),
  shiftClick: async (selector) => {
    await page.keyboard.down("Shift");
    await steps.click(selector);
    await page.keyboard.up("Shift");
  },
  doubleClick: (selector) => page.locator(selector).click({ count: 2 }),
  confirm: async (selector, question) => {
    expectedQuestion = question;
    await steps.click(selector);
  },
  press: (key) => page.keyboard.press(key),
  reload: async () => page.reload(),
  resize: (width, height) => page.setViewport({ width, height }),
  holds: (expression) => page.waitForFunction(expression, { timeout: 60000, polling: 50 }),
  type: async (selector, text) => (await page.waitForSelector(selector)).type(text),
  shows: (selector, text) =>
    page.waitForFunction((s, t) => [...document.querySelectorAll(s)].some((e) => (e.matches("input, textarea") ? e.value : e.textContent).includes(t)), { timeout: 60000, polling: 50 }, selector, text),
  shoot: async (path, scheme) => {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.screenshot({ path, fullPage: true });
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [step, ...values] = JSON.parse(line);
  await steps[step](...values).catch(async (error) => faults.push(`${error.message}\n${await page.evaluate(() => document.body.innerText)}`));
  console.log(JSON.stringify(faults));
}
await browser.close();
