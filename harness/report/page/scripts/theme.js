// The switch between the light and dark themes. The choice is kept in the browser's storage, and not in the address.
{
  const KEY = "vllm-matrix-theme";
  const root = document.documentElement.dataset;

  // Some CI servers show the page in a sandbox, where localStorage throws. The choice then lasts until the page closes.
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const recall = () => (root.theme = withStorage((storage) => storage.getItem(KEY)) ?? "");

  const flip = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.theme || system) === "dark" ? "light" : "dark";
    // Switching back to the system's theme means following the system again.
    root.theme = chosen === system ? "" : chosen;
    withStorage((storage) => storage.setItem(KEY, root.theme));
  };

  recall();
  window.addEventListener("storage", recall);
  document.addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    button.hidden = false;
    button.addEventListener("click", flip);
  });
}
