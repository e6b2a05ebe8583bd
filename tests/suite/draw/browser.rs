//! The page's controls, worked with a real mouse and keyboard in headless Chromium: `$CHROMIUM`, or `chromium`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use marline::draw::{Direction, Drawing};
use marline::{Builder, Diagram, nn};
use serde_json::{Value, json};

use super::{AWKWARD, tower};
use crate::scratch::{Folder, body, graph_file};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1200,800";

/// One tab, driven by the DevTools protocol.
struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    folder: Folder,
}

impl Browser {
    fn showing(drawing: &Drawing, file: &str) -> Browser {
        let folder = Folder::new();
        drawing.save(folder.path(file)).unwrap();
        let is_root = folder.0.path().metadata().unwrap().uid() == 0;
        // The protocol's pipes are descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", folder.path("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Browser { process, replies, session: None, folder };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Page.navigate", json!({"url": format!("file://{}", browser.folder.path(file).display())}));
        browser.ask("new Promise(done => document.readyState == 'complete' ? done() : addEventListener('load', done))");
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0").expect("Chromium should be installed");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert!(bytes.pop().is_some(), "Chromium has stopped, or is not installed");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            assert!(reply["error"].is_null() && reply["method"] != "Runtime.exceptionThrown", "{method}: {reply}");
            if reply["id"] == 1 {
                return reply["result"].take();
            }
        }
    }

    fn ask(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// The centre and the width on screen of the first element that matches and is shown.
    fn find(&mut self, selector: &str) -> Option<[f64; 3]> {
        let found = self.ask(&format!(
            "[...document.querySelectorAll({selector:?})].map(element => element.getBoundingClientRect())
             .filter(box => box.width).map(box => [box.x + box.width / 2, box.y + box.height / 2, box.width])[0]"
        ));
        serde_json::from_value(found).unwrap()
    }

    fn text(&mut self, selector: &str) -> Value {
        self.ask(&format!("[...document.querySelectorAll({selector:?})].map(element => element.textContent)"))
    }

    fn mouse(&mut self, kind: &str, x: f64, y: f64, is_down: bool) {
        let button = if is_down { "left" } else { "none" };
        let event =
            json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1, "deltaX": 0, "deltaY": -200});
        self.call("Input.dispatchMouseEvent", event);
        self.settle();
    }

    fn settle(&mut self) {
        self.ask("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    fn is_in_sight(&mut self, selector: &str) -> bool {
        let [x, y, _] = self.find(selector).expect(selector);
        self.ask(&format!("document.elementFromPoint({x}, {y})?.closest('#stage') != null")) == true
    }

    fn search(&mut self, text: &str) {
        self.press("/");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Presses on an element, and lets go this far to its right.
    fn drag(&mut self, selector: &str, by: f64) {
        let [x, y, _] = self.find(selector).expect(selector);
        self.mouse("mousePressed", x, y, true);
        self.mouse("mouseMoved", x + by, y, true);
        self.mouse("mouseReleased", x + by, y, true);
    }

    fn click(&mut self, selector: &str) {
        self.drag(selector, 0.0);
    }

    fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium quits when its pipe closes, which `wait` does first.
        let _ = self.process.wait();
    }
}

#[track_caller]
fn assert_near(found: Option<[f64; 3]>, expected: [f64; 3]) {
    let found = found.unwrap();
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2.0), "{found:?} is not {expected:?}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_pans_zooms_opens_calls_searches_and_tells_types() {
    const CALL: &str = "[data-opens] text";
    let page = &mut Browser::showing(&Drawing::new(&tower(AWKWARD, false)), "page.html");
    assert_eq!(page.text(".boundary")[0], AWKWARD);
    assert_eq!(page.ask("performance.getEntriesByType('resource').length"), 0);

    let [x, y, width] = page.find(CALL).unwrap();
    page.drag(CALL, 70.0);
    assert_near(page.find(CALL), [x + 70.0, y, width]);
    page.mouse("mouseWheel", x + 70.0, y, false);
    assert_near(page.find(CALL), [x + 70.0, y, width * 0.4f64.exp()]);
    page.click("#fit");
    assert_near(page.find(CALL), [x, y, width]);
    page.click("#zoom-in");
    assert!(page.find(CALL).unwrap()[2] > 1.2 * width);
    page.click("#zoom-out");
    assert_near(page.find(CALL), [x, y, width]);

    assert_eq!(page.find(".product"), None);
    page.click(CALL);
    assert_eq!(page.text("#trail button"), json!(["main", "block"]));
    assert!(page.find(".product").is_some() && page.find(CALL).is_none());
    let [wire_x, wire_y, _] = page.find("[data-hint^=update] text").unwrap();
    page.mouse("mouseMoved", wire_x, wire_y + 12.0, false);
    assert!(page.find("#hint").is_some());
    assert_eq!(page.text("#hint"), json!(["update: f32[n, 8]"]));
    page.click("#trail button");
    assert_near(page.find(CALL), [x, y, width]);

    page.search("TANH");
    assert_eq!(page.text("#count"), json!(["1 found"]));
    page.press("Enter");
    assert_eq!(page.text("#trail button"), json!(["main", "block"]));
    assert_eq!(page.text(".current text"), json!(["tanh"]));
    let ([x, y, _], found) = (page.find("#stage").unwrap(), page.find(".current text"));
    assert_near(found, [x, y, found.unwrap()[2]]);
    page.click("#fit");
    page.press("Escape");
    assert_eq!(page.text("#trail button"), json!(["main"]));
}

/// A stack of layers, each of which calls a definition with a matrix in it.
fn nested() -> Diagram {
    let g = Builder::new();
    let wide = nn::linear_no_bias(g.scope("up"), g.input("x", "f32[n, 8]"), 24);
    let mlp = g.finish([("y", nn::linear_no_bias(g.scope("down"), wide, 8))]).unwrap().define("mlp");
    let g = Builder::new();
    let x = g.input("x", "f32[n, 8]");
    let layer = g.finish([("y", x + g.scope("mlp").call(&mlp, &[x])[0])]).unwrap().define("layer");
    let g = Builder::new();
    let y = (0..5).fold(g.input("x", "f32[n, 8]"), |x, at| g.scope("model").at(at).call(&layer, &[x])[0]);
    g.finish([("y", y)]).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn search_knows_full_names_and_the_way_to_them_and_back_retraces_it() {
    let page = &mut Browser::showing(&Drawing::new(&nested()).title(AWKWARD), "page.html");
    assert_eq!(page.text("h1"), json!([AWKWARD]));
    page.search("model.2.mlp.down.weight");
    assert_eq!(page.text("#count"), json!(["1 found"]));
    assert_eq!(page.text(".holds .title"), json!(["layer × 5", "mlp"]));
    page.press("Enter");
    assert_eq!(page.text("#trail button"), json!(["main", "layer", "mlp"]));
    assert_eq!(page.ask("document.querySelector('#trail').lastChild.dataset.scope"), "model.2.mlp");
    assert_eq!(page.text(".current .value"), json!(["down.weightᵀ"]));

    page.press("Escape");
    assert_eq!(page.text(".match, .holds"), json!([]));
    page.press("Escape");
    assert_eq!(page.text("#trail button"), json!(["main", "layer"]));
    for trail in [json!(["main", "layer", "mlp"]), json!(["main"])] {
        page.ask("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })");
        assert_eq!(page.text("#trail button"), trail);
    }

    for (wanted, first) in [("model.3", "layer × 5"), ("stored as f32[24, 8]", "up.weightᵀ")] {
        page.search(wanted);
        assert_eq!(page.text(".match text")[0], first);
        page.press("Escape");
    }
    page.search("model.5");
    assert_eq!(page.text("#count"), json!(["0 found"]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_page_keeps_its_fault_and_its_focus_in_sight() {
    let mut ops = Vec::from_iter(
        (0..60).map(|at| json!({"op": "exp", "in": [format!("x{at}")], "out": [format!("x{}", at + 1)]})),
    );
    ops[0]["in"] = json!(["x"]);
    ops.push(json!({"op": "matmul", "in": ["x60", "x60"], "out": ["y"]}));
    let folder = Folder::new();
    let file = folder.with("graph.json", graph_file(body("f32[2, 3]", json!(ops)), json!({})).to_string());
    let page = &mut Browser::showing(&Drawing::load(file).unwrap(), "page.html");
    assert!(page.is_in_sight("#canvas rect.fault"));
    assert!(page.text("#fault")[0].as_str().unwrap().contains("cannot contract 3 with 2"));

    let g = Builder::new();
    let y = (0..60).fold(g.input("x", "f32[n, 8]"), |x, _| x.exp());
    let long = g.finish([("y", g.root().call(&nested().define("model"), &[y])[0])]).unwrap();
    let page = &mut Browser::showing(&Drawing::new(&long).direction(Direction::Down), "page.html");
    assert!(page.is_in_sight(".boundary") && !page.is_in_sight("[data-opens]"));
    page.ask("document.querySelector('#explain').focus()");
    page.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "Tab", "windowsVirtualKeyCode": 9}));
    assert!(page.is_in_sight("[data-opens]"));
}

#[test]
#[ignore = "needs Chromium"]
fn on_a_small_screen_the_page_refits_explains_itself_and_answers_a_tap() {
    let page = &mut Browser::showing(&Drawing::new(&nested()), "page.html");
    page.click("#fit");
    let screen = json!({"width": 360, "height": 600, "deviceScaleFactor": 1, "mobile": true});
    page.call("Emulation.setDeviceMetricsOverride", screen);
    page.settle();
    let [x, _, width] = page.find("#canvas").unwrap();
    assert!((x - 180.0).abs() < 2.0 && width < 361.0, "{x}, {width}");

    let [x, y, _] = page.find(".boundary").unwrap();
    page.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
    for (kind, fingers) in [("touchStart", json!([{"x": x, "y": y}])), ("touchEnd", json!([]))] {
        page.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": fingers}));
    }
    page.settle();
    assert_eq!((page.find("#hint").is_some(), page.text("#hint")), (true, json!(["input x: f32[n, 8]"])));

    assert_eq!(page.find("#legend"), None);
    page.press("?");
    assert!(page.find("#legend .param").is_some());
}

#[test]
#[ignore = "needs Chromium"]
fn the_picture_is_well_formed_and_dark_only_on_a_dark_screen() {
    let page = &mut Browser::showing(&Drawing::new(&tower(AWKWARD, false)), "picture.svg");
    assert_eq!(page.text("parsererror"), json!([]));
    assert_eq!(page.text(".boundary"), json!([AWKWARD, "top"]));
    for (media, scheme, is_white) in [("screen", "light", true), ("screen", "dark", false), ("print", "dark", true)] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        page.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
        let ground = page.ask("getComputedStyle(document.querySelector('.ground')).fill");
        assert_eq!(ground == "rgb(255, 255, 255)", is_white, "{media}, {scheme}: {ground}");
    }
}
