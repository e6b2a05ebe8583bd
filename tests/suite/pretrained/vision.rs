//! Models of images, and reading images.

use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::{DynamicImage, ImageEncoder, RgbImage};
use marline::pretrained::{Classifier, Embedder, Image, ImageEmbedder, Labels, Model, Task};
use marline::{Backend, Native, Ndarray};
use serde_json::json;

use super::fixture::{Tiny, assert_close, noise};
use super::tasks::{LABELS, scores};
use crate::scratch::{assert_mentions, assert_refused};

pub fn picture() -> DynamicImage {
    RgbImage::from_raw(45, 31, noise("image").take(45 * 31 * 3).collect()).unwrap().into()
}

fn png(picture: &DynamicImage) -> Vec<u8> {
    let mut bytes = Vec::new();
    picture.write_with_encoder(PngEncoder::new(&mut bytes)).unwrap();
    bytes
}

fn plain(picture: &DynamicImage) -> Image {
    Image::from_rgb(picture.width() as usize, picture.height() as usize, picture.to_rgb8().into_raw()).unwrap()
}

fn assert_matches_transformers(tiny: &Tiny, backend: impl Backend) {
    let mut predictions = Classifier::load(backend, tiny.path()).unwrap().classify(&plain(&picture())).unwrap();
    assert!(predictions.is_sorted_by(|a, b| a.score >= b.score));
    predictions.sort_by_key(|prediction| prediction.index);
    let logarithms: Vec<f32> = predictions.iter().map(|prediction| prediction.score.ln()).collect();
    assert_close(&logarithms, &tiny.answer::<Vec<f32>>("log_probabilities"), 1e-5);
}

#[test]
fn classifiers_and_their_preprocessing_match_transformers_and_pillow() {
    for name in ["resnet", "resnet-early", "resnet-basic", "vit", "dinov2", "convnext"] {
        println!("{name}");
        assert_matches_transformers(&Tiny::new(name), Ndarray::new());
        assert_matches_transformers(&Tiny::new(name), Native::new());
    }
}

#[test]
fn image_embeddings_match_transformers() {
    for name in ["dinov2", "dinov2-gated", "convnext", "clip", "siglip"] {
        let tiny = Tiny::new(name);
        let embedder = ImageEmbedder::load(Native::new(), tiny.path()).unwrap();
        assert_eq!(embedder.warnings(), [""; 0], "{name}");
        assert_close(&embedder.embed(&plain(&picture())).unwrap(), &tiny.answer::<Vec<f32>>("image_embeds"), 1e-4);
    }
    let headless = Tiny::new("dinov2-gated");
    assert_eq!(Model::new(headless.path()).task().unwrap(), Task::EmbedImage);
    assert_refused(Classifier::load(Native::new(), headless.path()), &["can embed images"]);
    assert_refused(Embedder::load(Native::new(), headless.path()), &["cannot embed texts"]);
    assert_refused(ImageEmbedder::load(Native::new(), Tiny::new("bert").path()), &["cannot embed images"]);
}

fn assert_matches_images_with_texts(tiny: &Tiny, backend: impl Backend + Clone) {
    let embedder = Embedder::load(backend.clone(), tiny.path()).unwrap();
    let embeddings = embedder.embed(tiny.answer::<Vec<String>>("texts")).unwrap();
    assert_close(embeddings.tensor().as_slice().unwrap(), &tiny.answer::<Vec<f32>>("text_embeds"), 1e-4);
    assert_eq!(embeddings.truncated(), [2]);

    let classifier = Classifier::with_labels(backend, tiny.path(), &Labels::new(LABELS)).unwrap();
    let predictions = classifier.classify(&plain(&picture())).unwrap();
    assert_close(&scores(&predictions), &tiny.answer::<Vec<f32>>("chosen"), 1e-5);
    assert_eq!([embedder.warnings(), classifier.warnings()].concat(), [""; 0]);
}

#[test]
fn clip_and_siglip_embed_texts_and_choose_labels_as_transformers_does() {
    for name in ["clip", "clip-older", "siglip"] {
        println!("{name}");
        assert_matches_images_with_texts(&Tiny::new(name), Ndarray::new());
        assert_matches_images_with_texts(&Tiny::new(name), Native::new());
    }
}

#[test]
fn clip_reads_its_settings_in_their_older_and_newer_forms() {
    let tiny = Tiny::new("clip");
    let files: serde_json::Value = tiny.answer("files");
    tiny.set(json!({"text_config": {"hidden_act": "relu"}, "text_config_dict": files["config.json"]["text_config"]}));
    let older = json!({"feature_extractor_type": "CLIPFeatureExtractor", "size": 19, "crop_size": 16});
    tiny.write("preprocessor_config.json", older);
    assert_matches_images_with_texts(&tiny, Native::new());

    std::fs::remove_file(tiny.folder.path("preprocessor_config.json")).unwrap();
    tiny.write("processor_config.json", json!({"image_processor": files["preprocessor_config.json"]}));
    assert_matches_images_with_texts(&tiny, Native::new());
}

#[test]
fn labels_are_needed_by_clip_and_refused_by_others() {
    let (clip, siglip, labels) = (Tiny::new("clip"), Tiny::new("siglip"), Labels::new(LABELS));
    let loaded = |tiny: &Tiny, labels: &Labels| Classifier::with_labels(Ndarray::new(), tiny.path(), labels);
    assert_refused(Classifier::load(Ndarray::new(), clip.path()), &["labels that it is given"]);
    assert_refused(loaded(&Tiny::new("vit"), &labels), &["an image classifier"]);
    assert_refused(loaded(&clip, &labels.clone().multi_label(true)), &["pick one label"]);
    assert_mentions(loaded(&clip, &Labels::new(["a ".repeat(70)])).unwrap().warnings().concat(), &["truncated to 64"]);
    siglip.write("tokenizer_config.json", "{}");
    assert_refused(loaded(&siglip, &labels), &["pad_token"]);
}

#[test]
fn a_crop_larger_than_the_image_and_a_vast_resize_are_refused() {
    let tiny = Tiny::new("dinov2-gated");
    let embed = |image| ImageEmbedder::load(Native::new(), tiny.path()).unwrap().embed(&image);
    assert_refused(embed(Image::from_rgb(1, 9000, vec![0; 27_000]).unwrap()), &["20 × 180000", "8192"]);
    tiny.write("preprocessor_config.json", json!({"do_resize": false, "crop_size": 32}));
    assert_refused(embed(plain(&picture())), &["32 × 32", "45 × 31"]);
}

#[test]
fn grey_deep_and_translucent_images_become_rgb() {
    let (colour, grey) = (picture(), picture().grayscale());
    assert_eq!(Image::decode(&png(&colour.to_rgba8().into())).unwrap(), plain(&colour));
    assert_eq!(Image::decode(&png(&colour.to_rgb16().into())).unwrap(), plain(&colour));
    let tripled = grey.as_bytes().iter().flat_map(|&byte| [byte; 3]).collect();
    assert_eq!(Image::decode(&png(&grey)).unwrap(), Image::from_rgb(45, 31, tripled).unwrap());
}

#[test]
fn a_photo_is_turned_as_its_exif_says() {
    // A little-endian TIFF directory whose one entry sets Orientation to 6: turn a quarter clockwise.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    picture().write_with_encoder(encoder).unwrap();
    assert_eq!(Image::decode(&jpeg).unwrap(), plain(&image::load_from_memory(&jpeg).unwrap().rotate90()));
}

#[test]
fn a_jpeg_cut_anywhere_is_refused_though_its_thumbnail_is_whole() {
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(b"\xff\xd8\xff\xd9".to_vec()).unwrap();
    picture().write_with_encoder(encoder).unwrap();
    for length in 3..jpeg.len() {
        assert_refused(Image::decode(&jpeg[..length]), &["truncated"]);
    }
    assert_eq!(Image::decode(&[&jpeg[..], b"a trailer"].concat()).unwrap(), Image::decode(&jpeg).unwrap());
}

#[test]
fn a_size_may_be_a_height_and_a_width() {
    let tiny = Tiny::new("vit");
    tiny.set(json!({"image_size": [16, 16], "patch_size": [4, 4]}));
    tiny.write("preprocessor_config.json", json!({"size": [16, 16]}));
    assert_matches_transformers(&tiny, Native::new());
    tiny.set(json!({"image_size": [8, 32]}));
    let classified = |size: [usize; 2]| {
        tiny.write("preprocessor_config.json", json!({"size": size}));
        Classifier::load(Ndarray::new(), tiny.path()).unwrap().classify(&plain(&picture()))
    };
    assert!(classified([8, 32]).is_ok() && classified([32, 8]).is_err());
}

#[test]
fn odd_images_are_classified_and_broken_ones_refused() {
    let classifier = Classifier::load(Native::new(), Tiny::new("resnet").path()).unwrap();
    let flat =
        |width, height| classifier.classify(&Image::from_rgb(width, height, vec![90; 3 * width * height]).unwrap());
    assert_eq!(flat(1, 1).unwrap(), flat(2, 300_000).unwrap());
    assert_refused(Image::decode(b"not an image"), &["PNG or JPEG"]);
    assert_refused(Image::decode(&png(&picture())[..900]), &["cannot decode"]);
    assert_refused(Image::from_rgb(2, 2, vec![0; 11]), &["11 bytes"]);
}

#[test]
fn sizes_and_scales_of_zero_are_refused_by_name() {
    let tiny = Tiny::new("resnet");
    let loaded = || Classifier::load(Ndarray::new(), tiny.path());
    tiny.write("preprocessor_config.json", json!({"image_std": [1, 0, 1]}));
    assert_refused(loaded(), &["image_std", "divided by 0"]);
    tiny.set(json!({"hidden_sizes": [0], "depths": [1]}));
    assert_refused(loaded(), &["hidden_sizes", "0 is not between"]);
}
