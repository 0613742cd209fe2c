//! Read, for a picture.

use base64::Engine;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use crate::JobContext;
use crate::api::history::History;
use crate::referee::Said;

/// The APIs take 5 MB, counted as base64, and 8,000 pixels a side.
const MAX_BYTES: u64 = 3_750_000;
const MAX_PIXELS: usize = 8_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// `None` if the file is no picture that a model can look at.
pub(super) fn read(path: &str, context: &JobContext<'_>, history: &mut History) -> Option<Said> {
    let file = context.absolute(&context.folder, path);
    let length = file.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let mut reader = std::io::BufReader::new(std::fs::File::open(&file).ok()?);
    let kind = imagesize::reader_type(&mut reader).ok()?;
    let media_type = match kind {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        _ => return None,
    };
    let size = kind.reader_size(&mut reader).ok()?;
    let (width, height) = (size.width, size.height);
    if length > MAX_BYTES || width.max(height) > MAX_PIXELS {
        return Some(Err(format!(
            "{path} has {width} by {height} pixels in {length} bytes. Make a copy of at most {MAX_PIXELS} pixels a side and {MAX_BYTES} bytes."
        )));
    }
    let base64 = base64::prelude::BASE64_STANDARD.encode(std::fs::read(&file).ok()?);
    history.attach(Image { media_type: media_type.to_owned(), base64 });
    Some(Ok(format!("The image follows. It has {width} by {height} pixels.")))
}
