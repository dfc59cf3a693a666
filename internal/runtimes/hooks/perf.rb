# Restarts Ruby, before the program runs, with the perf switch of the JIT that is
# on. In RUBYOPT those switches would turn a JIT on, and stop an older Ruby.
#
# YJIT announces its map on stdout when it starts, so stdout is set aside then.
module Perfspewd
  module QuietEnable
    def enable(*, **)
      saved = STDOUT.dup
      STDOUT.reopen(File::NULL)
      super
    ensure
      STDOUT.reopen(saved)
      saved.close
    end
  end

  def self.resume(fd)
    IO.open(fd, "w") { |saved| STDOUT.reopen(saved) }
    RubyVM::YJIT.singleton_class.prepend(QuietEnable)
  end

  def self.restartable?(options)
    return false if (options + ENV["RUBYOPT"].to_s.split).any? { |arg| arg.start_with?("--yjit-perf", "--zjit-perf") }
    # A pipe can be read only once, a directory changed only once, and -r has loaded its library already.
    return false unless $0 == "-e" || File.file?($0)
    return false if options.any? { |arg| arg.b.match?(/\A-[adlnpsvwy]*[CXxr]/n) }

    require "rbconfig"
    File.identical?("/proc/self/exe", RbConfig.ruby)
  end

  def self.switches
    return %w[--zjit-perf] if defined?(RubyVM::ZJIT) && RubyVM::ZJIT.enabled?
    return %w[--yjit-perf] if RubyVM::YJIT.enabled?

    %w[--yjit-perf --disable-yjit] # The program may call RubyVM::YJIT.enable.
  end

  def self.restart
    name, *args = File.binread("/proc/self/cmdline").split("\0", -1)[0...-1]
    return unless restartable?(args.first([args.size - ARGV.size, 0].max))

    saved = STDOUT.dup
    exec({ "PERFSPEW_STDOUT" => saved.fileno.to_s }, [RbConfig.ruby, name], *switches, "-r#{__FILE__}", *args,
         saved => saved, out: File::NULL)
  end
end

if ENV.key?("PERFSPEW_STDOUT")
  Perfspewd.resume(Integer(ENV.delete("PERFSPEW_STDOUT")))
elsif defined?(RubyVM::YJIT) && RubyVM::YJIT.respond_to?(:enable)
  Perfspewd.restart if File.directory?(ENV.fetch("PERFSPEW_DUMPS", "/tmp")) # It is gone once the recording has ended.
end
